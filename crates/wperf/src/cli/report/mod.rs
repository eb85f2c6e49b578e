//! The one reporting path, behind `analyze`, `record`, `sample` and `demo`.
