//! The limits on a CDK stack's assets.

use testkit::limits::{cuts, holds, numbered};
use testkit::oci::MANIFEST;

use super::*;
use crate::source::with_sizes;

/// Packages a stack with `count` assets, whose files or folders are `out/0`, `out/1` and so on.
fn pack(
    packaging: &str,
    count: usize,
    contents: &[(&str, &str)],
    sizes: &[(&str, usize)],
) -> Result<Package, Problem> {
    let asset = |nth: usize| {
        (nth.to_string(), file_asset(&nth.to_string(), packaging, &format!("c0de{nth}.zip")))
    };
    let manifest = json!({"files": Value::from_iter((0..count).map(asset))}).to_string();
    let uses = numbered(count, "s3://bucket/c0de#.zip ");
    let template = json!({"Outputs": {"Uses": {"Value": uses}}}).to_string();
    let own = [("out/main.json", &*template), ("out/assets.json", &*manifest)];
    let files = with_sizes(&[&own[..], contents].concat(), sizes);
    let paths = ["out/main.json", "out/assets.json", "out/other.json"];
    package_of(&*files, "out", paths, ["q", "111", "eu-west-1"]).map_err(|mut all| all.remove(0))
}

fn read(manifest: Value) -> Result<usize, Problem> {
    let files = in_memory(&[("out/assets.json", &manifest.to_string())]);
    let assembly = Assembly { root: "out".into(), build: None };
    let read =
        crate::package::assets::Manifests::read(&*files, &assembly, &["out/assets.json".into()]);
    read.map(|it| it.entries.len()).map_err(|mut problems| problems.remove(0))
}

fn with_image(layout: &Layout) -> Result<Package, Problem> {
    let mut app = App::new();
    app.files.insert("out/images/image.tar", layout.tar());
    app.package().map_err(|mut problems| problems.remove(0))
}

/// The start of each refusal of an image.
const IMAGE: &str = "out/stage/assets.json:…`out/images/image.tar` cannot be read: ";

#[test]
fn of_a_manifest() {
    let refusal = "out/assets.json: The stack has more than 2000 assets. Split it.";
    holds("A stack's assets", 2000, refusal, |count| {
        let to = |nth: usize| (nth.to_string(), json!({"bucketName": "b", "objectKey": nth}));
        let destinations = Value::from_iter((0..count).map(to));
        read(json!({"files": {"a": {"source": {"path": "a"}, "destinations": destinations}}}))
    });
    holds("An asset's key", 1024, "out/assets.json:1: …S3 takes 1024 bytes. Shorten", |bytes| {
        read(json!({"files": {"a": file_asset("a", "file", &"k".repeat(bytes))}}))
    });
    holds("An image's tag", 300, "out/assets.json:1: …ECR takes 300 bytes. Shorten", |bytes| {
        let to = json!({"to": {"repositoryName": "r", "imageTag": "t".repeat(bytes)}});
        read(json!({"dockerImages": {"a": {"source": {"directory": "a"}, "destinations": to}}}))
    });
}

#[test]
fn errors_past_the_limit_are_said_to_be_left_out() {
    for (packaging, bucket) in [("tar", BUCKET), ("zip", "theirs"), ("zip", BUCKET)] {
        cuts("Errors in a stack's assets", 20, |count| {
            let mut app = App::new();
            app.template["Outputs"]["More"] = json!({"Value": numbered(count, "g0ne#.zip ")});
            for nth in 0..count {
                let mut asset = file_asset("gone", packaging, &format!("g0ne{nth}.zip"));
                asset["destinations"]["to"]["bucketName"] = bucket.into();
                app.manifest["files"][nth.to_string()] = asset;
            }
            let errors = app.package().unwrap_err();
            errors[20..].iter().filter(|it| it.message.contains("more than 20 errors")).count()
        });
    }
}

#[test]
fn of_sizes() {
    let row = "An asset's file or folder";
    let refusal = "out/assets.json:1: …`out/0` cannot be read: …than 2 GiB; split it.";
    holds(row, 2 << 30, refusal, |bytes| pack("file", 1, &[("out/0", "")], &[("out/0", bytes)]));
    holds(row, 2 << 30, refusal, |bytes| {
        pack("zip", 1, &[("out/0/a", ""), ("out/0/b", "b")], &[("out/0/a", bytes - 1)])
    });
    let refusal = "out/assets.json:1: The stack's assets are over 16 GiB. Split it.";
    holds("The size of a stack's assets", 16 << 30, refusal, |bytes| {
        let paths = Vec::from_iter((0..9).map(|nth| format!("out/{nth}/a")));
        let mut sizes = Vec::from_iter(paths.iter().map(|path| (path.as_str(), 2 << 30)));
        sizes[8].1 = bytes - (16 << 30);
        pack("zip", 9, &Vec::from_iter(paths.iter().map(|path| (path.as_str(), ""))), &sizes)
    });
}

#[test]
#[ignore = "run by scripts/check-limits"]
fn of_a_folders_files() {
    let refusal = "out/assets.json:1: …`out/0`…more than 200000 files; bundle them.";
    holds("Files in an asset's folder", 200_000, refusal, |count| {
        let paths = Vec::from_iter((0..count).map(|nth| format!("out/0/{nth}")));
        pack("zip", 1, &Vec::from_iter(paths.iter().map(|path| (path.as_str(), ""))), &[])
    });
}

#[test]
fn of_an_image() {
    let refusal = format!("{IMAGE}it is larger than 10 GiB; build a smaller image.");
    holds("An image's archive", 10 << 30, &refusal, |bytes| {
        // A sparse file, which is read only to the end of the archive.
        let mut app = App::new();
        let (archive, path) =
            (app.files.remove("out/images/image.tar"), app.path("out/images/image.tar"));
        fs::write(&path, archive.unwrap()).unwrap();
        fs::File::options().write(true).open(path).unwrap().set_len(bytes as u64).unwrap();
        app.package().map_err(|mut problems| problems.remove(0))
    });
    let refusal = format!("{IMAGE}its indexes are nested more than 4 deep; write one image");
    holds("Depth of an image's indexes", 4, &refusal, |levels| {
        let mut layout = Layout::default();
        let mut inner = layout.image(&[b"layer"]);
        for _ in 1..levels {
            inner = layout.blob(INDEX, json!({"manifests": [inner]}).to_string());
        }
        with_image(&layout.listing(&[inner]))
    });
}

#[test]
#[ignore = "run by scripts/check-limits"]
fn of_what_an_images_archive_holds() {
    let refusal = format!("{IMAGE}it has more than 10000 entries; write one image");
    holds("Entries in an image's archive", 10_000, &refusal, |count| {
        let (mut layout, _) = Layout::of(&[b"layer"]);
        layout.0.resize(count, ("other".to_owned(), Vec::new()));
        with_image(&layout)
    });

    let row = "An image's index or manifest";
    holds(row, 1 << 20, &format!("{IMAGE}`index.json` in it is over 1 MiB; write"), |bytes| {
        let (mut layout, _) = Layout::of(&[b"layer"]);
        layout.0.iter_mut().find(|(name, _)| name == "index.json").unwrap().1.resize(bytes, b' ');
        with_image(&layout)
    });
    holds(row, 1 << 20, &format!("{IMAGE}`sha256:…` in it is over 1 MiB; write"), |bytes| {
        let mut layout = Layout::default();
        layout.image(&[b"layer"]);
        let (_, mut manifest) = layout.0.pop().unwrap();
        manifest.resize(bytes, b' ');
        let listed = layout.blob(MANIFEST, manifest);
        with_image(&layout.listing(&[listed]))
    });

    let refusal = format!("{IMAGE}its manifests are over 16 MiB; write one image");
    holds("All JSON in an image's archive", 16 << 20, &refusal, |bytes| {
        let mut layout = Layout::default();
        let image = layout.image(&[]);
        let own: usize = layout.0.iter().map(|(_, json)| json.len()).sum();
        for size in [1 << 20; 15].into_iter().chain([bytes - own - (15 << 20)]) {
            layout.blob(MANIFEST, vec![b'{'; size]);
        }
        with_image(&layout.listing(&[image]))
    });
}
