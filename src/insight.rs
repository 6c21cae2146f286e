//! Answers that draw on several features at once.
