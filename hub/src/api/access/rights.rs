//! What each role may do. A route that is not named here is for admins.

use axum::http::Method;

use crate::registry::Role::{self, Admin, Operator, Viewer};

/// The least role for a request. `path` is what follows `/api`.
pub(super) fn needed(method: &Method, path: &str) -> Role {
    let steps: Vec<_> = path.split('/').skip(1).collect();
    match (method.as_str(), steps.as_slice()) {
        // It gives out a worker's token.
        (_, ["sessions", _, "endpoint"]) => Operator,
        ("GET", ["sessions" | "approvals", ..]) => Viewer,
        ("GET", ["search" | "usage" | "configs" | "me"]) => Viewer,
        ("POST", ["render", _] | ["sign-in" | "sign-out"]) => Viewer,
        (_, ["sessions" | "approvals", ..]) => Operator,
        ("GET", ["containers" | "folders" | "providers"]) => Operator,
        _ => Admin,
    }
}
