//! The limits on templates and code.

use testkit::limits::{cuts, holds, numbered};

use super::urls::loaded;
use super::*;
use crate::files::Files;
use crate::model::S3Object;
use crate::source::with_sizes;

const EMPTY: &str = "Resources: {}";

fn pack_with(files: &dyn Files, cache: &UploadCache) -> Result<Package, Problem> {
    let bundle = load(files, "main.yaml", &TemplateCache::default());
    let bundle = bundle.map_err(|mut broken| broken.problems.remove(0))?;
    let bucket = Bucket { name: "bucket".into(), url: "https://s3.example/bucket".into() };
    package_with(files, &bundle, Some(&bucket), cache).map_err(|mut problems| problems.remove(0))
}

/// Packages `main.yaml`, where some files claim a size.
fn pack(files: &[(&str, &str)], sizes: &[(&str, usize)]) -> Result<Package, Problem> {
    pack_with(&*with_sizes(files, sizes), &UploadCache::default())
}

/// Lines of `Resources`, each with a nested stack. `#` in the URL is its number.
fn stacks(count: usize, url: &str) -> String {
    let stack = "{Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: 'URL'}}";
    numbered(count, &format!(" S#: {}\n", stack.replace("URL'", &format!("{url}'"))))
}

/// Lines of `Resources`, each with an included file. `#` in the location is its number.
fn includes(count: usize, location: &str) -> String {
    let call = format!("{{Name: AWS::Include, Parameters: {{Location: '{location}'}}}}");
    numbered(count, &format!(" I#: {{Type: T, Properties: {{Fn::Transform: {call}}}}}\n"))
}

/// A document of this size, which is nearly all a comment.
fn padded(text: &str, bytes: usize) -> String {
    format!("{text}\n{}", "#".repeat(bytes - text.len() - 1))
}

#[test]
fn of_a_templates_size() {
    let refusal = "main.yaml: …the limit is 4194304; make it smaller.";
    holds("A document", 4 << 20, refusal, |bytes| {
        pack(&[("main.yaml", EMPTY)], &[("main.yaml", bytes)])
    });
    let refusal = "main.yaml: The template is over 51200 bytes…no `artifact_bucket`. Add one";
    holds("A template in the request", 51_200, refusal, |bytes| {
        let files = in_memory(&[("main.yaml", &padded(EMPTY, bytes))]);
        let bundle = load(&*files, "main.yaml", &TemplateCache::default()).unwrap();
        package(&*files, &bundle, None).map_err(|mut problems| problems.remove(0))
    });
}

#[test]
#[ignore = "run by scripts/check-limits"]
fn of_a_template_as_it_is_sent() {
    let refusal = "main.yaml: The template is over CloudFormation's limit of 1 MB. Split it.";
    for dropped in ["", "\n# A comment"] {
        holds("A template as it is sent", 1_000_000, refusal, |bytes| {
            let text = format!(r#"{{"A":"{}"}}{dropped}"#, "x".repeat(bytes - 8));
            pack(&[("main.yaml", &text)], &[])
        });
    }
}

#[test]
fn of_nested_stacks() {
    let refusal = "10.yaml:2: Stacks are nested more than 10 deep. Make this one a component.";
    holds("Depth of nested stacks", 10, refusal, |levels| {
        let template = |at: usize| {
            let path = if at == 0 { "main.yaml".to_owned() } else { format!("{at}.yaml") };
            let child = stacks(usize::from(at < levels), &format!("{}.yaml", at + 1));
            (path, format!("Resources:\n{child}"))
        };
        let all = Vec::from_iter((0..=levels).map(template));
        pack(&Vec::from_iter(all.iter().map(|(path, text)| (path.as_str(), text.as_str()))), &[])
    });
    // An included file that is still to be read is no nested stack.
    let refusal = "main.yaml:503: There are more than 500 nested stacks. Split the component.";
    for url in ["parts/a.yaml", "https://platform.s3.amazonaws.com/shared/#"] {
        holds("Nested stacks of a member", 500, refusal, |count| {
            let included = includes(1, "s3://platform/shared/part");
            loaded(&format!("Resources:\n{included}{}", stacks(count, url)), &[])
        });
    }
}

#[test]
fn errors_past_the_limit_are_said_to_be_left_out() {
    cuts("Errors in finding a member's nested templates", 20, |count| {
        let errors =
            packaged(&format!("Resources:\n{}", stacks(count, "#.yaml")), &[]).unwrap_err();
        assert!(errors[..20].iter().all(|it| it.message.contains("does not exist")));
        errors[20..].iter().filter(|it| it.message.contains("more than 20 errors")).count()
    });
}

#[test]
fn of_what_is_in_s3() {
    let refusal = "main.yaml:502: More than 500 files come from S3. Split the component.";
    holds("A member's included files from S3", 500, refusal, |count| {
        let again = includes(1, "s3://platform/shared/#").replace("I0", "Again");
        loaded(&format!("Resources:\n{}{again}", includes(count, "s3://platform/shared/#")), &[])
    });
    for start in ["s3://parts/", "s3://parts/key?versionId="] {
        holds("A key or a version id in S3", 1024, "1,024 bytes", |bytes| {
            S3Object::parse(&format!("{start}{}", "x".repeat(bytes)))
        });
    }
}

#[test]
fn of_code() {
    let function = resource("Serverless::Function", "CodeUri: src, Runtime: nodejs22.x");
    let code = [("main.yaml", &*function), ("src/a", "1"), ("src/package.json", "{}")];
    let refusal = "main.yaml:4: `src` cannot be read: it holds more than 250 MiB…make it smaller.";
    holds("A folder that is zipped", 250 << 20, refusal, |bytes| {
        pack(&code, &[("src/a", bytes - "{}".len())])
    });
    let row = "A `package.json`, `requirements.txt` or the like beside code";
    let refusal = "main.yaml:4: `src/package.json`…the limit is 1048576; make it smaller.";
    holds(row, 1 << 20, refusal, |bytes| pack(&code, &[("src/package.json", bytes)]));

    let job = "{Type: AWS::Glue::Job, Properties: {Command: {ScriptLocation: j#.py}}}";
    let jobs = format!("Resources:\n{}", numbered(2, &format!(" J#: {job}\n")));
    let scripts = [("main.yaml", &*jobs), ("j0.py", "0"), ("j1.py", "1")];
    let refusal =
        "main.yaml:2: `j0.py` cannot be read: it is larger than 256 MiB; make it smaller.";
    holds("A file that is uploaded as it is", 256 << 20, refusal, |bytes| {
        pack(&scripts, &[("j0.py", bytes)])
    });
    let refusal = "main.yaml:3: The component's uploads are over 512 MiB. Split it.";
    holds("A member's uploads", 512 << 20, refusal, |bytes| {
        let (cache, mut hashed) = (UploadCache::default(), Blob::of_bytes(&b"0"[..]));
        hashed.size = bytes as u64 - 1;
        cache.files.get("j0.py", || Ok(hashed)).unwrap();
        pack_with(&*in_memory(&scripts), &cache)
    });
}

#[test]
#[ignore = "run by scripts/check-limits"]
fn of_the_packaged_templates() {
    let refusal = "main.yaml: The nested templates add up to more than 64 MiB. Split the stack.";
    holds("A member's templates, as they are packaged", 64 << 20, refusal, |bytes| {
        let root = padded(&format!("Resources:\n{}", stacks(21, "#.yaml")), bytes - (63 << 20));
        let (paths, child) = ((0..21).map(|nth| format!("{nth}.yaml")), padded(EMPTY, 3 << 20));
        let paths = Vec::from_iter(paths);
        let children = paths.iter().map(|path| (path.as_str(), child.as_str()));
        pack(&Vec::from_iter(children.chain([("main.yaml", root.as_str())])), &[])
    });
}

#[test]
#[ignore = "run by scripts/check-limits"]
fn of_the_included_files_that_are_read() {
    holds("A member's included files", 8 << 20, "it is not seen", |bytes| {
        // Each of the first two has one value, which counts as a byte.
        let (first, second) = (padded("{}", (4 << 20) - 1), padded("{}", bytes - (4 << 20) - 1));
        let root = format!("Resources:\n{}", includes(3, "#.yaml"));
        let last = ("2.yaml", "A: {Fn::ImportValue: shared}");
        let files =
            in_memory(&[("main.yaml", &root), ("0.yaml", &first), ("1.yaml", &second), last]);
        let bundle = load(&*files, "main.yaml", &TemplateCache::default()).unwrap();
        let is_seen = bundle.assembled.values().any(|it| it.root().to_json().contains("shared"));
        is_seen.then_some(()).ok_or("it is not seen")
    });
}
