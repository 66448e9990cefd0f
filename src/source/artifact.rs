//! The files of a build's zip. It is anyone's data, so it is checked whole and never unpacked.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use rawzip::{CompressionMethod, FileReader, ZipArchive, ZipArchiveEntryWayfinder};
use sha2::{Digest, Sha256};

use crate::files::{self, Stat};

/// The most that is downloaded of one artifact.
pub const MAX_ARTIFACT_BYTES: u64 = 2 << 30;
const MAX_UNPACKED_BYTES: u64 = 4 << 30;
/// Folders count too, whether or not the zip lists them.
const MAX_ENTRIES: usize = 200_000;
/// Lambda cannot unpack a longer one.
const MAX_PATH_BYTES: usize = 1024;
const MAX_CACHED: usize = 16;

/// A zip in a temporary file, with its index.
pub struct Artifact {
    zip: ZipArchive<FileReader>,
    /// The hash of the zip, which differs for the same files built at another time.
    id: String,
    size: u64,
    entries: BTreeMap<String, ZipEntry>,
    /// The names in each folder. The root is `""`.
    folders: HashMap<String, BTreeSet<String>>,
}

struct ZipEntry {
    place: ZipArchiveEntryWayfinder,
    is_deflated: bool,
    size: u64,
    executable: bool,
}

impl Artifact {
    /// Reads the index of a zip whose hash is `id`. An error is a clause that says what is wrong
    /// with it. It blocks.
    pub fn open(file: File, id: String) -> Result<Self> {
        const NO_ZIP: &str = "it is no zip file; upload a folder, without `archive: false`";
        let (size, mut buffer) = (file.metadata()?.len(), vec![0; rawzip::RECOMMENDED_BUFFER_SIZE]);
        let zip = ZipArchive::from_file(file, &mut buffer).ok().context(NO_ZIP)?;
        let (mut entries, mut unpacked, mut count) = (BTreeMap::new(), 0u64, 0);
        let mut folders: HashMap<String, BTreeSet<String>> = HashMap::new();
        let mut records = zip.entries(&mut buffer);
        while let Some(record) = records.next_entry().ok().context("its index is damaged")? {
            let name = record.file_path();
            let name = str::from_utf8(name.as_bytes()).ok().context("a name in it is not UTF-8")?;
            let path = checked_path(name.strip_suffix('/').unwrap_or(name))?;
            count += 1;
            check_count(count)?;
            if record.is_dir() {
                continue;
            }
            ensure!(!record.mode().is_symlink(), "`{path}` is a symlink");
            let is_deflated = match record.compression_method() {
                CompressionMethod::STORE => false,
                CompressionMethod::DEFLATE => true,
                _ => bail!("`{path}` is neither stored nor deflated"),
            };
            let (place, size) = (record.wayfinder(), record.uncompressed_size_hint());
            unpacked = unpacked.saturating_add(size);
            ensure!(unpacked <= MAX_UNPACKED_BYTES, "it unpacks to more than 4 GiB; upload less");
            let executable = record.mode().permissions() & 0o100 != 0;
            let earlier =
                entries.insert(path.to_owned(), ZipEntry { place, is_deflated, size, executable });
            ensure!(earlier.is_none(), "it has `{path}` twice");
            let mut step = path;
            while !step.is_empty() {
                let names = folders.entry(files::parent(step).to_owned()).or_default();
                if !names.insert(files::file_name(step).to_owned()) {
                    break;
                }
                step = files::parent(step);
            }
            // The root is no folder of its own.
            check_count(entries.len() + folders.len() - 1)?;
        }
        if let Some(both) = entries.keys().find(|path| folders.contains_key(*path)) {
            bail!("`{both}` is both a file and a folder");
        }
        ensure!(!entries.is_empty(), "it is empty");
        Ok(Self { zip, id, size, entries, folders })
    }

    /// Hashes the names, modes and contents, so that two builds of the same files agree. It blocks.
    pub fn fingerprint(&self) -> Result<Vec<u8>> {
        let (mut hash, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
        for (path, ZipEntry { size, executable, .. }) in &self.entries {
            hash.update(format!("{path}\0{size}\0{executable}\0"));
            let mut reader = self.reader(path)?;
            while let read @ 1.. = reader.read(&mut buffer)? {
                hash.update(&buffer[..read]);
            }
        }
        Ok(hash.finalize().to_vec())
    }

    /// Lists its files, each with whether it is executable.
    pub fn files(&self) -> impl Iterator<Item = (&str, bool)> {
        self.entries.iter().map(|(path, entry)| (path.as_str(), entry.executable))
    }

    pub(super) fn stat(&self, path: &str) -> Option<Stat> {
        let file = self.entries.get(path);
        let file = file.map(|&ZipEntry { size, executable, .. }| Stat::File { size, executable });
        file.or(self.folders.contains_key(path).then_some(Stat::Folder))
    }

    pub(super) fn names(&self, folder: &str) -> Vec<String> {
        self.folders.get(folder).into_iter().flatten().cloned().collect()
    }

    pub(super) fn content_id(&self, path: &str) -> Option<String> {
        self.entries.contains_key(path).then(|| format!("{}:{path}", self.id))
    }

    pub(super) fn bytes(&self, path: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader(path)?.read_to_end(&mut bytes).context("the artifact is damaged there")?;
        Ok(bytes)
    }

    /// The reader fails where the bytes do not have the size and checksum that the index gives.
    pub fn reader(&self, path: &str) -> Result<impl Read + use<'_>> {
        let ZipEntry { place, is_deflated, size, .. } =
            self.entries.get(path).context("it is not in the artifact")?;
        let entry = self.zip.get_entry(*place)?;
        // Deflate adds little at worst, so more than this is padding that would only cost time.
        let packed = io::BufReader::new(entry.reader().take(size + size / 8 + 1024));
        let plain: Box<dyn Read + '_> = match is_deflated {
            true => Box::new(flate2::bufread::DeflateDecoder::new(packed)),
            false => Box::new(packed),
        };
        Ok(entry.verifying_reader(plain.take(size + 1)))
    }
}

fn check_count(count: usize) -> Result<()> {
    ensure!(count <= MAX_ENTRIES, "it has more than {MAX_ENTRIES} files and folders; upload less");
    Ok(())
}

fn checked_path(path: &str) -> Result<&str> {
    ensure!(
        path.len() <= MAX_PATH_BYTES,
        "a path in it is longer than {MAX_PATH_BYTES} bytes; shorten the one that starts with `{:.80}`",
        path.escape_debug().to_string()
    );
    let is_plain = path.split('/').all(|step| !matches!(step, "" | "." | ".."))
        && !path.contains(|letter: char| letter == '\\' || letter.is_control());
    ensure!(is_plain, "`{}` is not a path inside its folder", path.escape_debug());
    Ok(path)
}

/// The artifacts that were downloaded last, by repository and id, so that an apply finds its plan's.
#[derive(Default)]
pub struct ArtifactCache(Mutex<IndexMap<(i64, i64), Arc<Artifact>>>);

impl ArtifactCache {
    pub fn get(&self, key: (i64, i64)) -> Option<Arc<Artifact>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(&key).cloned()
    }

    /// Keeps an artifact, and drops the oldest ones past the limits.
    pub fn put(&self, key: (i64, i64), artifact: Arc<Artifact>) {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.insert(key, artifact);
        while kept.len() > MAX_CACHED
            || kept.values().map(|it| it.size).sum::<u64>() > MAX_ARTIFACT_BYTES
            || kept.values().map(|it| it.entries.len() + it.folders.len() - 1).sum::<usize>()
                > MAX_ENTRIES
        {
            kept.shift_remove_index(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use testkit::limits::holds;
    use zip::write::SimpleFileOptions;

    use super::*;

    fn zipped(files: &[(&str, &str)], options: SimpleFileOptions) -> Vec<u8> {
        let mut zip = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
        for (name, text) in files {
            match text.strip_prefix("-> ") {
                Some(target) => zip.add_symlink(*name, target, options).unwrap(),
                None => {
                    zip.start_file(*name, options).unwrap();
                    zip.write_all(text.as_bytes()).unwrap();
                }
            }
        }
        zip.finish().unwrap().into_inner()
    }

    fn open(bytes: &[u8]) -> Result<Artifact> {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        Artifact::open(file, "id".to_owned())
    }

    /// Writes over a field of each record of the index, at its offset from the signature.
    fn forge(mut bytes: Vec<u8>, offset: usize, value: &[u8]) -> Vec<u8> {
        for at in 0..bytes.len() - 4 {
            if bytes[at..].starts_with(b"PK\x01\x02") {
                bytes[at + offset..][..value.len()].copy_from_slice(value);
            }
        }
        bytes
    }

    const SIZE: usize = 24;
    const NAME: usize = 46;

    #[test]
    fn files_keep_their_modes_and_equal_contents_have_one_fingerprint() {
        let (files, plain) = ([("a/b/run", "x"), (".env", "")], SimpleFileOptions::default());
        let artifact = open(&zipped(&files, plain.unix_permissions(0o755))).unwrap();
        assert_eq!(artifact.stat("a/b/run"), Some(Stat::File { size: 1, executable: true }));
        assert_eq!(
            (artifact.stat("a"), artifact.names("")),
            (Some(Stat::Folder), vec![".env".to_owned(), "a".to_owned()])
        );
        assert_eq!(artifact.bytes("a/b/run").unwrap(), b"x");

        let print =
            |files: &[_], options| open(&zipped(files, options)).unwrap().fingerprint().unwrap();
        let stored = plain.compression_method(zip::CompressionMethod::Stored);
        assert_eq!(print(&files, plain), print(&[files[1], files[0]], stored));
        assert_ne!(print(&files, plain), artifact.fingerprint().unwrap());
        assert_ne!(print(&files, plain), print(&[("a/b/run", "y"), files[1]], plain));
    }

    #[test]
    fn a_zip_that_is_not_a_plain_folder_is_refused_whole() {
        let of = |files: &[(&str, &str)]| zipped(files, SimpleFileOptions::default());
        let two = of(&[("a", ""), ("b", "")]);
        for (bytes, expected) in [
            (of(&[("../stackgate.yml", "")]), "is not a path inside its folder"),
            (of(&[("a/../../b", "")]), "is not a path inside its folder"),
            (of(&[("/etc/b", "")]), "is not a path inside its folder"),
            (of(&[("a\\b", "")]), "is not a path inside its folder"),
            (of(&[("link", "-> ../secret")]), "`link` is a symlink"),
            (of(&[("a", ""), ("a/b", "")]), "`a` is both a file and a folder"),
            (forge(two, NAME, b"a"), "it has `a` twice"),
            (of(&[]), "it is empty"),
            (b"Resources: {}".to_vec(), "it is no zip file"),
        ] {
            let error = open(&bytes).err().expect(expected).to_string();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn the_limits_of_an_artifact() {
        let stored =
            SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        let of = |paths: &[String]| {
            zipped(&Vec::from_iter(paths.iter().map(|path| (path.as_str(), ""))), stored)
        };
        let refusal = "longer than 1024 bytes; shorten the one that starts with `aaa";
        holds("A path in an artifact", 1024, refusal, |bytes| open(&of(&["a".repeat(bytes)])));

        holds("An artifact, unpacked", 4 << 30, "more than 4 GiB; upload less", |bytes| {
            let (two, half) = (of(&["a".into(), "b".into()]), 2u32 << 30);
            let mut zip = forge(two, SIZE, &half.to_le_bytes());
            let last = zip.windows(4).rposition(|it| it == b"PK\x01\x02").unwrap();
            zip[last + SIZE..][..4]
                .copy_from_slice(&((bytes - half as usize) as u32).to_le_bytes());
            open(&zip)
        });

        let refusal = "more than 200000 files and folders; upload less";
        holds("An artifact's files and folders", 200_000, refusal, |count| {
            let deep = (0..count / 50).map(|top| format!("{top}/{}x", "d/".repeat(48)));
            let paths = Vec::from_iter(deep.chain((0..count % 50).map(|nth| format!("x{nth}"))));
            let cache = ArtifactCache::default();
            cache.put((1, 1), Arc::new(open(&of(&paths))?));
            cache.get((1, 1)).context("it is not kept for its apply")
        });
    }

    #[test]
    fn a_file_that_is_larger_than_its_index_says_is_not_read() {
        let bytes = zipped(&[("a", &"0".repeat(1 << 20))], SimpleFileOptions::default());
        let artifact = open(&forge(bytes, SIZE, &[9, 0, 0, 0])).unwrap();
        assert_eq!(artifact.stat("a"), Some(Stat::File { size: 9, executable: false }));
        assert!(artifact.bytes("a").is_err() && artifact.fingerprint().is_err());
    }
}
