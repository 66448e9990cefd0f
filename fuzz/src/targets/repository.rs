//! The targets whose input is a part of a repository, which is loaded, packaged and evaluated as
//! `stackgate check` does it.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::input::{self, Tree, as_on_windows};
use crate::config::{self, Config, Member};
use crate::files::Files;
use crate::graph::{Graph, MemberNode};
use crate::model::{Digest, Problem, StackKey};
use crate::package::assets::{Assembly, AssetSource, Bootstrap, Target, with_assets};
use crate::package::{self, Bucket, Bundle, Objects, Origins, TemplateCache, UploadCache, Urls};
use crate::template::{Document, Given, StackInputs};

const ACCOUNT: &str = "111111111111";
const REGION: &str = "eu-west-1";
const APP: &str = "version: 2
environments:
  test: {region: eu-west-1}
  prod: {account: '222222222222', regions: [eu-west-1, us-east-1], after: test}
components: {app: {cdk: out, stacks: '*'}}";

/// A template, then its children and other files. It is evaluated with its defaults, and with holes.
pub fn template(input: &[u8]) -> bool {
    let tree = Tree::of("template.yaml", input);
    check_spellings(&tree.0["template.yaml"]);
    let problems = match package::load(&tree, "template.yaml", &TemplateCache::default()) {
        Err(broken) => broken.problems,
        Ok(bundle) => {
            let defaults = StackInputs {
                children: bundle.children.clone(),
                assembled: bundle.assembled.clone(),
                stack_name: Some("app".to_owned()),
                region: Some(REGION.to_owned()),
                account: Some(ACCOUNT.to_owned()),
                ..StackInputs::new(bundle.template.clone())
            };
            let hole = |name: &String| (name.clone(), Given::Unknown { from: None });
            let parameters = bundle.template.parameters().keys().map(hole).collect();
            let holes = StackInputs { parameters, region: None, ..defaults.clone() };
            defaults.capabilities();
            [pack(&tree, &bundle), defaults.check(), holes.check()].concat()
        }
    };
    tree.accepts(&problems)
}

/// A document means the same when it is saved on Windows, and as the JSON that is sent for it.
fn check_spellings(bytes: &[u8]) {
    let parse = |bytes: &[u8]| Document::parse("", bytes).map(|it| it.root);
    let root = parse(bytes).ok();
    if let Some(windows) = as_on_windows(bytes) {
        assert_eq!(parse(windows.as_bytes()).ok(), root);
    }
    let Some(root) = root else { return };
    // With its escapes, a long key may be more than YAML allows.
    let (json, mut has_long_key) = (root.to_json(), false);
    root.walk(&mut |node| has_long_key |= node.fields().iter().any(|it| it.key.len() > 160));
    match parse(json.as_bytes()) {
        Ok(again) => assert_eq!(again.to_json(), json),
        Err(_) if has_long_key => {}
        // A short form such as `!Ref` is one level more in JSON.
        Err(problem) => assert!(problem.message.starts_with("The file "), "{problem}: {json}"),
    }
}

/// `stackgate.yml`, then the files that it names.
pub fn config(input: &[u8]) -> bool {
    check(Tree::of(config::FILE, input))
}

/// A cloud assembly's manifest, then its other files, which are under `out/`.
pub fn assembly(input: &[u8]) -> bool {
    check(Tree::of("out/manifest.json", input).with(config::FILE, APP))
}

/// An image's tar file. Or else its blobs and then its index, in which `@N` and `#N` stand for the
/// digest and the size of an earlier blob, since no mutation would find a hash.
pub fn image(input: &[u8]) -> bool {
    let archive = match &input::split(input)[..] {
        [blobs @ .., (_, index)] if !blobs.is_empty() => layout(blobs, index),
        _ => input.to_vec(),
    };
    let tree = Tree::of("out/manifest.json", include_bytes!("../../seeds/assembly/image"));
    let tree = tree.with(config::FILE, "components: {app: {cdk: out, stacks: '*'}}");
    check(tree.with("out/images/image.tar", archive))
}

fn layout(blobs: &[(String, &[u8])], index: &[u8]) -> Vec<u8> {
    let (mut tar, mut earlier) = (tar::Builder::new(Vec::new()), Vec::<(Digest, usize)>::new());
    let blobs = blobs.iter().take(10).map(|(_, bytes)| (*bytes, false));
    for (bytes, is_index) in blobs.chain([(index, true)]) {
        let mut text = String::from_utf8_lossy(bytes).into_owned();
        for (nth, (digest, size)) in earlier.iter().enumerate() {
            text = text.replace(&format!("@{nth}"), &digest.to_string());
            text = text.replace(&format!("\"#{nth}\""), &size.to_string());
        }
        let (digest, mut header) = (Digest::of_bytes(&text), tar::Header::new_ustar());
        earlier.push((digest, text.len()));
        header.set_size(text.len() as u64);
        let path =
            if is_index { "index.json".into() } else { format!("blobs/sha256/{}", digest.hex()) };
        tar.append_data(&mut header, path, text.as_bytes()).expect("writing to memory");
    }
    tar.into_inner().expect("writing to memory")
}

fn check(tree: Tree) -> bool {
    let problems = match Config::load(&tree) {
        Ok(config) => check_members(&tree, Arc::new(config.expect("the file is there"))),
        Err(problems) => problems,
    };
    tree.accepts(&problems)
}

fn check_members(files: &dyn Files, config: Arc<Config>) -> Vec<Problem> {
    let (cache, mut problems) = (TemplateCache::default(), Vec::new());
    let nodes = Vec::from_iter(config.members.values().map(|it| node(files, &config, it, &cache)));
    for node in &nodes {
        assert!(config.same_in(&node.member, &config), "`{}` differs from itself", node.name());
        problems.extend(node.member.problems.iter().cloned());
        problems.extend(node.offline_side(&config).iter().flat_map(StackInputs::check));
        match &node.bundle {
            Some(Ok(bundle)) => problems.extend(pack(files, bundle)),
            Some(Err(broken)) => problems.extend(broken.problems.iter().cloned()),
            None => {}
        }
    }
    problems.extend(Graph::new(config, nodes).err());
    problems
}

fn node(
    files: &dyn Files,
    config: &Config,
    member: &Arc<Member>,
    cache: &TemplateCache,
) -> MemberNode {
    let environment = config.environments[&member.environment].clone();
    let (paths, sources) = (&member.urls.paths, &environment.template_sources[..]);
    let urls = Urls { paths, environment: &environment.name, sources, objects: &Objects::new() };
    let origins = Origins { files, cache, urls, inputs: &StackInputs::new };
    let bundle = match (&member.cdk, &member.urls.root) {
        _ if member.destroy || member.stands_for().is_some() => None,
        (Some(stack), _) => {
            let assembly = Assembly { root: stack.root.clone(), build: None };
            Some(origins.load_cdk(&member.template, &assembly, &stack.asset_manifests))
        }
        (_, Some(object)) => Some(origins.load_object(object)),
        _ => Some(origins.load_path(&member.template)),
    };
    let key = StackKey {
        account: environment.account().unwrap_or(ACCOUNT).to_owned(),
        region: environment.region.clone().unwrap_or(REGION.to_owned()),
        name: member.stack.clone(),
    };
    let (member, evaluations) = (member.clone(), Default::default());
    MemberNode { member, environment, key, limit: None, bundle, evaluations, summary: None }
}

/// Packages a template with its assets, and reads each image as an apply would.
fn pack(files: &dyn Files, bundle: &Bundle) -> Vec<Problem> {
    let [qualifier, account, region] = ["hnb659fds", "", ""].map(str::to_owned);
    let target = Target { bootstrap: Bootstrap { qualifier, account, region }, neighbours: vec![] };
    let bucket = Bucket { name: "bucket".into(), url: "https://s3.example/bucket".into() };
    let packed = package::package(files, bundle, Some(&bucket))
        .and_then(|it| with_assets(it, files, bundle, &target, &UploadCache::default()));
    for asset in packed.iter().flat_map(|it| &it.assets) {
        let AssetSource::Image(image) = &asset.source else { continue };
        let mut ended = 0;
        let read = image.read_blobs(files, image.blobs.clone(), 64, |part| {
            ended += usize::from(part.is_last);
            ControlFlow::Continue(())
        });
        assert_eq!((read, ended), (Ok(()), image.blobs.len()), "an accepted image is sent whole");
    }
    packed.err().unwrap_or_default()
}
