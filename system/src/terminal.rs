//! The user's terminal.

use nix::sys::termios::{FlushArg, tcflush};

/// Drops what has been typed and not yet read.
pub fn discard_input() {
    let _ = tcflush(std::io::stdin(), FlushArg::TCIFLUSH);
}
