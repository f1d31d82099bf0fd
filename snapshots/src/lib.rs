//! Snapshots of a workspace.
