//! What every Simplex process does first.

/// Hides this process's memory and environment from its user's other processes, commands among
/// them. Forked children inherit that.
pub fn protect() -> std::io::Result<()> {
    resolve_names_without_plugins();
    Ok(nix::sys::prctl::set_dumpable(false)?)
}

/// A static glibc cannot load the NSS modules that `nsswitch.conf` may name.
fn resolve_names_without_plugins() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        use std::ffi::{c_char, c_int};
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        // SAFETY: both arguments are NUL-terminated and static.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
}
