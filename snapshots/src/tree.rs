//! What a snapshot is made of: a tree for each folder, named by its hash, and how two differ.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::{Result, store::Store};

pub type Hash = [u8; 32];
pub type Tree = BTreeMap<OsString, Entry>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    File {
        mode: u32,
        size: u64,
        chunks: Vec<Hash>,
    },
    Link(PathBuf),
    Folder {
        mode: u32,
        tree: Hash,
        holds: Amount,
    },
    /// Something was there, and there is no copy of it.
    Skipped,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    pub files: u64,
    pub bytes: u64,
}

/// The start of a hash, where a collision only has to be unlikely.
pub fn short(hash: &Hash) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|index| hash[index]))
}

pub fn hash(bytes: &[u8]) -> Hash {
    blake3::hash(bytes).into()
}

pub fn is_folder(entry: Option<&Entry>) -> bool {
    matches!(entry, Some(Entry::Folder { .. }))
}

/// Tells apart the states of one path. What a folder holds is no part of its state.
pub fn state(entry: Option<&Entry>) -> i64 {
    let mut bytes = Vec::new();
    match entry {
        Some(Entry::Folder { mode, .. }) => return i64::from(*mode),
        Some(entry) => encode_entry(entry, &mut bytes),
        None => return -1,
    }
    short(&hash(&bytes)) as i64
}

pub fn encode(tree: &Tree) -> Vec<u8> {
    let mut out = Vec::new();
    for (name, entry) in tree {
        put_bytes(name.as_bytes(), &mut out);
        encode_entry(entry, &mut out);
    }
    out
}

fn encode_entry(entry: &Entry, out: &mut Vec<u8>) {
    match entry {
        Entry::File { mode, size, chunks } => {
            out.push(b'f');
            out.extend(mode.to_le_bytes());
            out.extend(size.to_le_bytes());
            put_bytes(chunks.as_flattened(), out);
        }
        Entry::Link(target) => {
            out.push(b'l');
            put_bytes(target.as_os_str().as_bytes(), out);
        }
        Entry::Folder { mode, tree, holds } => {
            out.push(b'd');
            out.extend(mode.to_le_bytes());
            out.extend(tree);
            out.extend(holds.files.to_le_bytes());
            out.extend(holds.bytes.to_le_bytes());
        }
        Entry::Skipped => out.push(b's'),
    }
}

fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(bytes);
}

pub fn decode(mut input: &[u8]) -> Option<Tree> {
    let input = &mut input;
    let mut entries = Vec::new();
    while !input.is_empty() {
        let name = OsStr::from_bytes(take_bytes(input)?).to_owned();
        let entry = match &take(input)? {
            b"f" => Entry::File {
                mode: u32::from_le_bytes(take(input)?),
                size: u64::from_le_bytes(take(input)?),
                chunks: take_bytes(input)?.as_chunks().0.to_vec(),
            },
            b"l" => Entry::Link(OsStr::from_bytes(take_bytes(input)?).into()),
            b"d" => Entry::Folder {
                mode: u32::from_le_bytes(take(input)?),
                tree: take(input)?,
                holds: Amount {
                    files: u64::from_le_bytes(take(input)?),
                    bytes: u64::from_le_bytes(take(input)?),
                },
            },
            b"s" => Entry::Skipped,
            _ => return None,
        };
        entries.push((name, entry));
    }
    Some(entries.into_iter().collect())
}

fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}

fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(take(input)?);
    input.split_off(..length as usize)
}

type Visit<'a> = dyn FnMut(&Path, Option<&Entry>, Option<&Entry>) -> Result<()> + 'a;

/// Visits each path whose state differs, a folder before what it holds, and reads only the trees
/// that differ. Whatever lies under a skipped path counts as skipped.
pub fn compare(store: &Store, old: Hash, new: Hash, visit: &mut Visit) -> Result<()> {
    let root = |tree| Entry::Folder { mode: 0, tree, holds: Amount::default() };
    compare_at(store, Path::new(""), [Some(&root(old)), Some(&root(new))], visit)
}

fn compare_at(
    store: &Store,
    path: &Path,
    sides: [Option<&Entry>; 2],
    visit: &mut Visit,
) -> Result<()> {
    if state(sides[0]) != state(sides[1]) {
        visit(path, sides[0], sides[1])?;
    }
    let load = |side: Option<&Entry>| match side {
        Some(Entry::Folder { tree, .. }) => store.tree(tree),
        _ => Ok(Tree::new()),
    };
    let trees = [load(sides[0])?, load(sides[1])?];
    for name in trees.iter().flat_map(Tree::keys).collect::<BTreeSet<_>>() {
        let inner = [0, 1].map(|side| match sides[side] {
            Some(Entry::Skipped) => sides[side],
            _ => trees[side].get(name),
        });
        if inner[0] != inner[1] {
            compare_at(store, &path.join(name), inner, visit)?;
        }
    }
    Ok(())
}
