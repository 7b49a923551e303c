//! The durable session: log and tree, compaction, checkpoints and resources.
