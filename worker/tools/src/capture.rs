//! A command's output: its end in memory, and once it is long, its start in a capped file.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use simplex_schemas::mask::Mask;
use simplex_system::files;

const MAX_FILE_BYTES: u64 = 16 << 20;
/// What a session keeps of earlier commands.
const KEPT_BYTES: u64 = 128 << 20;
const KEPT_FILES: usize = 200;
const MARKER_BYTES: usize = 100;

pub(crate) struct Capture {
    /// The most that is shown at once.
    limit: usize,
    /// At least the last `limit` bytes.
    tail: Vec<u8>,
    total: u64,
    path: PathBuf,
    file: Option<io::Result<File>>,
    saved: u64,
    mask: Mask,
}

impl Capture {
    pub fn new(path: PathBuf, limit: usize, mask: Mask) -> Self {
        Self { limit, tail: Vec::new(), total: 0, path, file: None, saved: 0, mask }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn append(&mut self, bytes: &[u8]) {
        self.tail.extend(bytes);
        self.total += bytes.len() as u64;
        if self.total > self.limit as u64 || self.file.is_some() {
            self.save();
        }
        if self.tail.len() > 2 * self.limit {
            self.tail.drain(..self.tail.len() - self.limit);
        }
    }

    /// A full disk costs the copy, and not the command.
    fn save(&mut self) {
        let file = self.file.get_or_insert_with(|| {
            let folder = self.path.parent().unwrap_or(&self.path);
            files::create_private_folder(folder)?;
            prune(folder)?;
            File::options().write(true).create(true).truncate(true).mode(0o600).open(&self.path)
        });
        let (Ok(open), true) = (&mut *file, self.saved < MAX_FILE_BYTES) else { return };
        // A secret may have begun in what is saved already, so that end is written again.
        let (first, overlap) = (self.total - self.tail.len() as u64, self.mask.longest() as u64);
        let [context, from] =
            [2, 1].map(|times| self.saved.saturating_sub(times * overlap).max(first));
        let (mut bytes, end) =
            (self.tail[(context - first) as usize..].to_vec(), self.total.min(MAX_FILE_BYTES));
        self.mask.blot(&mut bytes);
        match open.write_all_at(&bytes[(from - context) as usize..(end - context) as usize], from) {
            Ok(()) => self.saved = end,
            Err(error) => *file = Err(error),
        }
    }

    /// Everything from `cursor` on, without its middle if it is long, and the cursor after it.
    pub fn excerpt(&mut self, cursor: u64, is_final: bool) -> (String, u64) {
        self.fitting(|capture, most| capture.excerpt_of(cursor, most, is_final))
    }

    /// A byte that is not text takes three to show, so binary output gets a third of the room.
    fn fitting(&mut self, show: impl Fn(&Self, usize) -> (String, u64)) -> (String, u64) {
        let shown = show(self, self.limit);
        if shown.0.len() <= self.limit + self.path.as_os_str().len() + MARKER_BYTES {
            return shown;
        }
        self.save();
        show(self, self.limit / 3)
    }

    fn excerpt_of(&self, cursor: u64, most: usize, is_final: bool) -> (String, u64) {
        if self.total - cursor <= most as u64 {
            return self.text(cursor, most, is_final);
        }
        let (head, gap) = self.text(cursor, most / 2, false);
        let resume = self.last(most / 2);
        let (tail, next) = self.text(resume, most, is_final);
        let (omitted, path) = (resume - gap, self.path.display());
        let place = match &self.file {
            Some(Err(error)) => format!("{path} could not be written: {error}"),
            _ if self.saved < self.total => format!("The first 16 MiB are in {path}"),
            _ => format!("The whole output is in {path}"),
        };
        (format!("{head}\n[{omitted} bytes omitted. {place}]\n{tail}"), next)
    }

    /// As much from `cursor` as is shown at once, and the cursor after it.
    pub fn page(&mut self, cursor: u64, is_final: bool) -> (String, u64) {
        let cursor = cursor.min(self.total);
        let in_memory = self.last(self.limit);
        if (self.saved..in_memory).contains(&(cursor + 3)) && cursor < in_memory {
            return (format!("[Bytes {cursor}-{in_memory} were not kept.]"), in_memory);
        }
        self.fitting(|capture, most| capture.text(cursor, most, is_final))
    }

    /// What is new since `cursor`, or only the end of it.
    pub fn latest(&self, cursor: u64) -> (String, u64) {
        self.text(cursor.max(self.last(self.limit)), self.limit, false)
    }

    /// Where the last `bytes` begin, moved on to the start of a character.
    fn last(&self, bytes: usize) -> u64 {
        let end = &self.tail[self.tail.len().saturating_sub(bytes)..];
        let inside = end.iter().take(3).take_while(|&byte| byte & 0xc0 == 0x80).count();
        self.total - (end.len() - inside) as u64
    }

    fn text(&self, cursor: u64, most: usize, is_final: bool) -> (String, u64) {
        let mut stored = Vec::new();
        let bytes = match self.tail.len().checked_sub((self.total - cursor) as usize) {
            Some(start) => &self.tail[start..self.tail.len().min(start + most)],
            None => {
                stored.resize(most, 0);
                let read =
                    File::open(&self.path).and_then(|file| file.read_at(&mut stored, cursor));
                &stored[..read.unwrap_or(0)]
            }
        };
        let is_end = is_final && cursor + bytes.len() as u64 == self.total;
        let bytes = if is_end { bytes } else { whole_characters(bytes) };
        // Some providers refuse a NUL.
        (String::from_utf8_lossy(bytes).replace('\0', "␀"), cursor + bytes.len() as u64)
    }
}

/// Removes the files that were written longest ago, beyond what is kept.
fn prune(folder: &Path) -> io::Result<()> {
    let described = |entry: fs::DirEntry| {
        let file = entry.metadata().ok()?;
        Some((file.modified().ok()?, file.len(), entry.path()))
    };
    let mut files: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(described).collect();
    files.sort_unstable();
    let mut bytes = 0;
    for (newer, (_, length, path)) in files.iter().rev().enumerate() {
        bytes += length;
        if bytes > KEPT_BYTES || newer >= KEPT_FILES {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

/// Without a character that is cut off at the end.
fn whole_characters(bytes: &[u8]) -> &[u8] {
    let cut = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let is_cut = str::from_utf8(cut).is_err_and(|error| error.error_len().is_none());
    if is_cut { &bytes[..bytes.len() - cut.len()] } else { bytes }
}
