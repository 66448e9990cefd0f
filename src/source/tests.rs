mod limits;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::sync::Arc;

use tempfile::TempDir;

use super::git::Git;
use super::*;
use crate::files::{FileError, Files, Stat};

struct Checkout(TempDir);

impl Checkout {
    fn new(files: &[(&str, &str)]) -> Self {
        let checkout = Self(TempDir::new().unwrap());
        checkout.git(&["init", "--quiet"]);
        checkout.write(files);
        checkout
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn git(&self, args: &[&str]) -> String {
        let settings =
            ["user.name=author", "user.email=author@example.com", "commit.gpgsign=false"];
        let settings = settings.into_iter().flat_map(|setting| ["-c", setting]);
        let args: Vec<_> = settings.chain(args.iter().copied()).collect();
        Git::Checkout(self.path().into()).run(&args).unwrap().trim().to_owned()
    }

    /// A text of `-> target` makes a symlink.
    fn write(&self, files: &[(&str, &str)]) {
        for (path, text) in files {
            let path = self.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            let _ = fs::remove_file(&path);
            match text.strip_prefix("-> ") {
                Some(target) => symlink(target, path).unwrap(),
                None => fs::write(path, text).unwrap(),
            }
        }
    }

    fn commit(&self) -> String {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--message=Change"]);
        self.git(&["rev-parse", "HEAD"])
    }

    fn remote(&self) -> Remote {
        Remote { url: format!("file://{}", self.path().display()), token: "token-for-tests".into() }
    }

    /// The working tree, and the same as a fetched commit.
    async fn both(&self) -> [Arc<dyn Files>; 2] {
        let cache = GitCache::new(std::env::temp_dir());
        let [commit] = cache.fetch(&self.remote(), [&self.commit()]).await.unwrap();
        [working_tree(self.path()).unwrap(), commit.files()]
    }
}

#[tokio::test]
async fn a_working_tree_and_its_commit_list_the_same_files() {
    let checkout = Checkout::new(&[
        (".gitignore", "*.pyc\nbuild/\n"),
        ("code/run", "#!/bin/sh"),
        ("code/Grüße \"x\".py", "hello"),
        ("code/cache/run.pyc", "ignored"),
        ("code/shared", "-> ../lib"),
        ("lib/util.py", "util"),
        ("build/out.js", "built"),
    ]);
    fs::set_permissions(checkout.path().join("code/run"), fs::Permissions::from_mode(0o755))
        .unwrap();
    let both = checkout.both().await;
    for files in &both {
        let listed = files.list("code").unwrap();
        assert_eq!(listed, ["code/Grüße \"x\".py", "code/run", "code/shared/util.py"]);
        assert_eq!(&*files.read("code/shared/util.py").unwrap(), b"util");
        assert_eq!(files.stat("code/run"), Ok(Stat::File { size: 9, executable: true }));
    }
    assert_eq!(both[0].list("build").unwrap(), ["build/out.js"], "an ignored folder, by name");
}

#[tokio::test]
async fn a_failed_read_names_its_cause() {
    let checkout = Checkout::new(&[
        ("Stacks/App.yaml", "x"),
        ("up", "-> ../outside"),
        ("absolute", "-> /outside"),
        ("loop", "-> loop"),
        ("here", "-> ."),
        ("big.zip", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"),
        (".gitmodules", "[submodule \"vendor\"]\n\tpath = vendor\n"),
    ]);
    fs::create_dir(checkout.path().join("vendor")).unwrap();
    checkout.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{:1<40},vendor", "")]);
    for files in checkout.both().await {
        for (path, cause) in [
            ("../outside", "outside the repository"),
            ("/outside", "outside the repository"),
            ("up", "outside the repository"),
            ("here/../outside", "outside the repository"),
            ("absolute", "outside the repository"),
            ("loop", "form a loop"),
            ("big.zip", "Git LFS pointer"),
            ("vendor/a.yaml", "`vendor` is a git submodule"),
            ("stacks/app.yaml", "it is spelled `Stacks/App.yaml`"),
            ("Stacks", "is a folder"),
            (".git/config", "does not exist"),
            ("Stacks/App.yaml/x", "does not exist"),
        ] {
            let error = files.read(path).unwrap_err().to_string();
            assert!(error.contains(cause), "{path}: {error}");
        }
        assert!(files.list("").unwrap().contains(&"here".to_owned()), "a loop is not entered");
    }
}

#[tokio::test]
async fn changes_follow_folders_and_symlinks() {
    let checkout = Checkout::new(&[
        (".gitignore", "build/\n"),
        ("lib/util.py", "1"),
        ("lib-old/util.py", "1"),
        ("code/shared", "-> ../lib"),
        ("alias.py", "-> code/shared/util.py"),
        ("current", "-> lib-old"),
        ("gone.yaml", "1"),
        ("same/a.yaml", "1"),
        ("same/loop", "-> ."),
    ]);
    let base = checkout.commit();
    checkout.write(&[("lib/util.py", "2"), ("current", "-> same"), ("new/a.yaml", "1")]);
    checkout.write(&[("same/a.yaml", "1"), ("same/build/out", "1")]);
    fs::remove_file(checkout.path().join("gone.yaml")).unwrap();
    let (_, uncommitted) = working_tree_base(checkout.path(), &base).unwrap();
    assert!(uncommitted.touches("same/build"), "no commit has an ignored folder");

    let cache = GitCache::new(std::env::temp_dir());
    let [base, head] = cache.fetch(&checkout.remote(), [&base, &checkout.commit()]).await.unwrap();
    for changes in [uncommitted, head.changes_since(&base)] {
        let paths: Vec<_> = changes.paths().collect();
        assert_eq!(paths, ["current", "gone.yaml", "lib/util.py", "new/a.yaml"]);
        for path in ["", "lib", "code", "alias.py", "current/a.yaml", "gone.yaml", "new"] {
            assert!(changes.touches(path), "{path}");
        }
        for path in ["lib-old", "li", "same", "same/a.yaml", "../lib"] {
            assert!(!changes.touches(path), "{path}");
        }
    }
}

#[test]
fn a_folder_inside_a_repository_is_its_own_root() {
    let checkout = Checkout::new(&[("infra/aws/a.yaml", "1"), ("app.py", "1")]);
    checkout.commit();
    checkout.write(&[("infra/aws/a.yaml", "2"), ("infra/aws/b.yaml", "1"), ("app.py", "2")]);
    let (base, changes) = working_tree_base(&checkout.path().join("infra/aws"), "HEAD").unwrap();
    assert_eq!(base.list("").unwrap(), ["a.yaml"]);
    assert_eq!(&*base.read("a.yaml").unwrap(), b"1");
    assert_eq!(changes.paths().collect::<Vec<_>>(), ["a.yaml", "b.yaml"]);
}

#[tokio::test]
async fn the_cache_outlives_failures_and_leaves_nothing() {
    let (checkout, root) = (Checkout::new(&[("a", "1")]), TempDir::new().unwrap());
    let (first, remote) = (checkout.commit(), checkout.remote());
    let folders = || fs::read_dir(root.path()).unwrap().map(|entry| entry.unwrap().path());
    let killed = root.path().join("stackgate-git-killed");
    fs::create_dir(&killed).unwrap();
    fs::write(killed.join("owner"), "1").unwrap();
    fs::write(killed.join("shallow.lock"), "").unwrap();

    let cache = GitCache::new(root.path());
    let [old] = cache.fetch(&remote, [&first]).await.unwrap();
    assert!(!killed.exists(), "what a killed process left is removed");
    for id in ["--upload-pack=x", "main", &"1".repeat(40)] {
        assert!(cache.fetch(&remote, [id]).await.is_err(), "{id}");
    }

    checkout.write(&[("a", "2")]);
    let second = checkout.commit();
    let jobs = (0..8).map(|_| cache.fetch(&remote, [&first, &second]));
    for [_, new] in futures::future::try_join_all(jobs).await.unwrap() {
        assert_eq!(&*new.files().read("a").unwrap(), b"2");
    }
    assert_eq!(&*old.files().read("a").unwrap(), b"1", "a commit in use keeps its objects");
    drop((cache, old));
    assert_eq!(folders().count(), 0);
}

#[tokio::test]
async fn lost_objects_are_a_failure_and_not_a_missing_file() {
    let (checkout, root) = (Checkout::new(&[("a", "1")]), TempDir::new().unwrap());
    let (id, cache) = (checkout.commit(), GitCache::new(root.path()));
    let [commit] = cache.fetch(&checkout.remote(), [&id]).await.unwrap();
    let folder = fs::read_dir(root.path()).unwrap().next().unwrap().unwrap().path();
    fs::remove_dir_all(folder.join("objects/pack")).unwrap();
    assert!(matches!(commit.files().read("a"), Err(FileError::Unreadable { .. })));

    let [again] = cache.fetch(&checkout.remote(), [&id]).await.unwrap();
    assert_eq!(&*again.files().read("a").unwrap(), b"1");
}

#[tokio::test]
async fn a_large_file_is_read_in_pieces_while_others_are_read() {
    let large = "0123456789".repeat(110_000);
    let checkout = Checkout::new(&[("large", &large), ("small", "1")]);
    for files in checkout.both().await {
        let (mut reader, mut text) = (files.open("large").unwrap(), String::new());
        assert_eq!(*files.read("small").unwrap(), *b"1");
        std::io::Read::read_to_string(&mut reader, &mut text).unwrap();
        assert!(text == large);
    }
}
