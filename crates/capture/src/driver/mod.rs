//! The client of WindowsPerf's kernel driver.
