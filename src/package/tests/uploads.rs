//! Uploads are made once for each content, and made again only to be sent.

use std::io::{Cursor, Write};
use std::sync::Mutex;

use super::*;
use crate::files::{FileError, Files, Stat};

/// Notes each file that is read and each folder that is listed.
struct Watched(Arc<dyn Files>, Mutex<Vec<String>>);

impl Files for Watched {
    fn read(&self, path: &str) -> Result<Arc<[u8]>, FileError> {
        self.1.lock().unwrap().push(path.to_owned());
        self.0.read(path)
    }

    fn stat(&self, path: &str) -> Result<Stat, FileError> {
        self.0.stat(path)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, FileError> {
        self.1.lock().unwrap().push(folder.to_owned());
        self.0.list(folder)
    }

    fn content_id(&self, _: &str) -> Option<String> {
        None
    }
}

#[test]
fn members_and_functions_that_share_a_folder_read_it_once_and_share_its_payload() {
    let function = "{Type: AWS::Lambda::Function, Properties: {Code: src}}";
    let template = format!("Resources: {{A: {function}, B: {function}}}");
    let inner = in_memory(&[("main.yaml", &template), ("src/a.txt", "1")]);
    let bundle = load(&*inner, "main.yaml", &TemplateCache::default()).unwrap();
    let (files, cache) = (Watched(inner, Mutex::default()), UploadCache::default());
    let blobs = ["staging", "prod"].map(|name| {
        let bucket = Bucket { name: name.into(), url: String::new() };
        package_with(&files, &bundle, Some(&bucket), &cache).unwrap().uploads.remove(0).blob
    });
    assert_eq!(*files.1.lock().unwrap(), ["src", "src/a.txt"]);

    let [first, second] = blobs.each_ref().map(|blob| blob.payload(&files).unwrap());
    let PayloadBody::File(path) = &first.body else { panic!("it is kept in memory") };
    let path = path.to_path_buf();
    assert!(Arc::ptr_eq(&first, &second));
    assert_eq!(Digest::of_bytes(std::fs::read(&path).unwrap()), blobs[0].digest);
    drop((first, second));
    assert!(!path.exists());

    let error = blobs[0].payload(&*in_memory(&[("src/a.txt", "2")])).unwrap_err();
    assert!(error.to_string().contains("has changed since this run began"), "{error}");
}

#[test]
fn a_file_that_is_streamed_gives_the_zip_that_one_read_whole_does() {
    let large = "0123456789".repeat(110_000);
    let package = packaged(&resource("Lambda::Function", "Code: src"), &[("app/src/a", &large)]);
    let options = zip::write::SimpleFileOptions::default()
        .compression_method(zip::CompressionMethod::Stored)
        .last_modified_time(zip::DateTime::default());
    let mut whole = zip::ZipWriter::new(Cursor::new(Vec::new()));
    whole.start_file("a", options.unix_permissions(0o644)).unwrap();
    whole.write_all(large.as_bytes()).unwrap();
    let expected = Digest::of_bytes(whole.finish().unwrap().into_inner());
    assert_eq!(package.unwrap().uploads[0].blob.digest, expected);
}
