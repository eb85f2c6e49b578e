//! What got hotter or colder.
