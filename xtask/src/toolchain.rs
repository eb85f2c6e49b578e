//! Running programs, installing packages and building for other targets.
