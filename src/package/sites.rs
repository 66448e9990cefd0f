//! The places in a template that point to other files.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::catalog::artifacts::{Content, Form, PROPERTIES};
use crate::catalog::{NESTED_STACK, SAM_APPLICATION, SAM_FUNCTION};
use crate::model::prose::clip;
use crate::template::{Field, Kind, Loops, Node};

const INCLUDE: &str = "AWS::Include";
/// Of a path or a logical id, of which each site has a copy. `Globals` gives one path to many.
const MAX_TEXT: usize = 1024;

/// As [`PROPERTIES`], for those outside `Resources`.
const ELSEWHERE: [(&str, Content); 3] = [
    ("Globals.Function.CodeUri", Content::Zip),
    ("Metadata.AWS::ServerlessRepo::Application.ReadmeUrl", Content::File),
    ("Metadata.AWS::ServerlessRepo::Application.LicenseUrl", Content::File),
];

/// A property that holds a local path, or the URL of a nested template or an included file.
#[derive(Debug, Clone)]
pub struct Site {
    /// From the root to the map that holds `key`: the place of each step among its siblings.
    route: Vec<usize>,
    pub key: &'static str,
    /// The logical id, where it is a resource's.
    pub resource: String,
    /// The local path as it is written. `None` is a URL, which may be computed.
    pub path: Option<String>,
    pub line: u32,
    /// The line of the resource or the call that it belongs to.
    pub declared_at: u32,
    pub content: Content,
    pub form: Form,
    /// Lambda's runtime, where it is written out.
    pub runtime: Option<String>,
    /// Its function has layers, which may hold what its code imports.
    pub has_layers: bool,
}

impl Site {
    /// Returns the map that has this property.
    pub fn holder<'a>(&self, root: &'a Node) -> Option<&'a Node> {
        self.route.iter().try_fold(root, |node, &at| {
            node.items().get(at).or(node.fields().get(at).map(|field| &field.value))
        })
    }

    /// The local paths in the file that this site includes, with their lines in that file.
    pub fn paths_in_included(&self, root: &Node, file: &Node) -> Vec<(String, u32)> {
        // The file under the keys that lead to its call, with the type of the resource that it is in.
        fn placed(node: &Node, route: &[usize], file: &Node) -> Option<Node> {
            let (&at, rest) = route.split_first()?;
            if let Some(item) = node.items().get(at) {
                let mut items = vec![Node::string("", node.line); at.min(2)];
                items.push(placed(item, rest, file)?);
                return Some(Node { line: node.line, kind: Kind::List(items) });
            }
            let Field { key, value, .. } = node.fields().get(at)?;
            let kind = node.get("Type").filter(|it| it.text().is_some());
            let around = Node::map(kind.map(|it| ("Type", it.clone())), node.line);
            Some(around.merged(match is_transform(key) {
                true => file.clone(),
                false => Node::map([(key, placed(value, rest, file)?)], node.line),
            }))
        }
        let Some(alone) = placed(root, &self.route, file) else { return Vec::new() };
        let is_written = |it: &Site| it.holder(&alone).is_some_and(|map| map.get(it.key).is_some());
        let sites = Survey::of(&alone).sites.into_iter().filter(is_written);
        sites.filter_map(|it| Some((it.path?, it.line))).collect()
    }

    /// Puts `value` in the place of what is written.
    pub fn rewrite(&self, root: &mut Node, value: Node) {
        let holder = self.route.iter().try_fold(root, |node, &at| match &mut node.kind {
            Kind::Map(fields) => fields.get_mut(at).map(|field| &mut field.value),
            Kind::List(items) => items.get_mut(at),
            Kind::Scalar(..) => None,
        });
        if let Some(holder) = holder {
            holder.set(self.key, value);
        }
    }
}

/// Everything in one template that points outside it.
#[derive(Debug, Clone, Default)]
pub struct Survey {
    pub sites: Vec<Site>,
    /// The lines that may bring in a template through no site, which therefore cannot be read.
    pub remote: Vec<u32>,
    /// The resources that declare a build: logical id, how, and line.
    pub builds: Vec<(String, &'static str, u32)>,
}

/// A node, with the way to it.
#[derive(Clone)]
struct Cursor<'a> {
    node: &'a Node,
    route: Vec<usize>,
}

impl<'a> Cursor<'a> {
    fn step(&self, at: usize, node: &'a Node) -> Self {
        Self { node, route: [&self.route[..], &[at]].concat() }
    }

    fn get(&self, key: &str) -> Option<Self> {
        let (at, field) = self.node.fields().iter().enumerate().find(|(_, it)| it.key == key)?;
        Some(self.step(at, &field.value))
    }

    /// What is under a key of this map, or with `*` under each of them.
    fn each(&self, key: &str) -> Vec<Self> {
        let fields = self.node.fields().iter().enumerate();
        let named = fields.filter(|(_, it)| key == "*" || it.key == key);
        named.map(|(at, field)| self.step(at, &field.value)).collect()
    }

    /// The sites at a dotted path: wherever a local path is, or what may be the URL of a template.
    /// `absent` stands in where the path's last key is missing.
    fn sites(&self, path: &'static str, content: Content, absent: Option<&'a Node>) -> Vec<Site> {
        let mut steps = path.split('.');
        let key = steps.next_back().unwrap_or(path);
        let holders = steps.fold(vec![self.clone()], |cursors, step| {
            cursors.iter().flat_map(|cursor| cursor.each(step)).collect()
        });
        holders.into_iter().filter_map(|holder| self.site(holder, key, content, absent)).collect()
    }

    fn site(
        &self,
        holder: Self,
        key: &'static str,
        content: Content,
        absent: Option<&'a Node>,
    ) -> Option<Site> {
        let node = holder.node.get(key).or(absent)?;
        let is_local = |it: &String| !(it.is_empty() || it.contains("://") || it.contains("{{"));
        let path = node.text().map(|it| clip(it, MAX_TEXT)).filter(is_local);
        if path.is_none() && !matches!(content, Content::Template | Content::Include) {
            return None;
        }
        Some(Site {
            path,
            route: holder.route,
            key,
            resource: String::new(),
            line: node.line,
            declared_at: self.node.line,
            content,
            form: Form::Uri,
            runtime: None,
            has_layers: false,
        })
    }
}

fn is_transform(key: &str) -> bool {
    matches!(key, "Transform" | "Fn::Transform")
}

/// Whether an `ImageUri` names what only `sam package` could push: a tag that `sam build` left in
/// its own Docker, or an archive.
fn is_local_image(uri: &str) -> bool {
    !uri.contains(['/', '{'])
        || uri.starts_with('.')
        || [".tar", ".tar.gz", ".tgz"].iter().any(|end| uri.ends_with(end))
}

fn at<'a>(node: &'a Node, path: &str) -> Option<&'a Node> {
    path.split('.').try_fold(node, Node::get)
}

/// Whether a function's or a layer's code is the result of a build: an archive, or what `sam build`
/// wrote. That keeps the `BuildMethod`, adds a `SamResourceId`, and names the folder after it.
fn is_built(resource: &Node, logical_id: &str, path: &str) -> bool {
    let folder = path.trim_start_matches("./").trim_end_matches('/');
    let is_named = |id: &str| folder == id || folder.ends_with("-Shared") && !folder.contains('/');
    let sam_id = at(resource, "Metadata.SamResourceId").and_then(Node::text);
    [".zip", ".jar"].iter().any(|end| path.ends_with(end))
        || sam_id.is_some_and(|id| is_named(id) || is_named(logical_id))
}

/// The paths in a mapping that `sam build` wrote for the resources of a loop. It names such a
/// mapping `SAM`, the property and the loop.
fn built_in_loop(name: &str, mapping: &Cursor) -> Vec<Site> {
    let rows = PROPERTIES.iter().filter(|row| row.2 != Content::Template);
    let keys = rows.filter_map(|row| Some((row.1.rsplit('.').next()?, row.2)));
    let is_named = |key: &str| name.strip_prefix("SAM").is_some_and(|it| it.starts_with(key));
    // The longest counts, since `CodeUri` starts with `Code`.
    let named = keys.filter(|(key, _)| is_named(key)).min_by_key(|(key, _)| Reverse(key.len()));
    let Some((key, content)) = named else { return Vec::new() };
    let content = if content == Content::Code { Content::Zip } else { content };
    mapping.each("*").iter().flat_map(|item| item.sites(key, content, None)).collect()
}

/// The settings that SAM gives every function, by name.
type Globals<'a> = HashMap<&'a str, &'a Node>;

impl Survey {
    pub fn of(root: &Node) -> Self {
        let (mut survey, top) = (Self::default(), Cursor { node: root, route: Vec::new() });
        if let Some(resources) = top.get("Resources") {
            let globals = at(root, "Globals.Function").map_or(&[][..], Node::fields).iter();
            survey.resources(&globals.map(|it| (it.key.as_str(), &it.value)).collect(), &resources);
        }
        for (path, content) in ELSEWHERE {
            survey.sites.extend(top.sites(path, content, None));
        }
        let mappings = top.get("Mappings").map(|it| it.each("*")).unwrap_or_default();
        for (field, mapping) in root.section("Mappings").iter().zip(mappings) {
            survey.sites.extend(built_in_loop(&field.key, &mapping));
        }
        survey.includes(root, &mut Vec::new(), false);
        survey.remote.extend(made_by_loops(root, &Loops::of(root)));
        survey.remote.sort_unstable();
        survey.remote.dedup();
        survey
    }

    /// About how much memory it takes.
    pub fn bytes_in_memory(&self) -> usize {
        let texts = |it: &Site| it.resource.len() + it.path.as_ref().map_or(0, String::len);
        self.sites.iter().map(|site| 2 * size_of::<Site>() + texts(site)).sum()
    }

    /// Whether it has a nested template or an included file.
    pub fn nests(&self) -> bool {
        self.sites.iter().any(|it| matches!(it.content, Content::Template | Content::Include))
    }

    fn resources(&mut self, globals: &Globals, map: &Cursor) {
        for (index, field) in map.node.fields().iter().enumerate() {
            let cursor = map.step(index, &field.value);
            match (field.value.items().get(2), field.value.get("Type").and_then(Node::text)) {
                (Some(loop_body), _) => self.resources(globals, &cursor.step(2, loop_body)),
                (_, Some(kind)) => self.resource(globals, &field.key, kind, &cursor),
                _ => {}
            }
        }
    }

    fn resource(&mut self, globals: &Globals, id: &str, kind: &str, resource: &Cursor) {
        let node = resource.node;
        let skip_build = at(node, "Metadata.SkipBuild").and_then(Node::boolean) == Some(true);
        let global = |key: &str| globals.get(key).copied().filter(|_| kind == SAM_FUNCTION);
        let setting = |key| node.get("Properties")?.get(key).or_else(|| global(key));
        let own_folder = Node::string(".", node.line);
        // As in SAM, a function that names no code is the template's own folder.
        let needs_code = kind == SAM_FUNCTION
            && setting("Handler").is_some()
            && ["InlineCode", "ImageUri"].into_iter().all(|key| setting(key).is_none());
        let absent = needs_code.then(|| global("CodeUri").unwrap_or(&own_folder));

        for &(_, path, content, form) in PROPERTIES.iter().filter(|row| row.0 == kind) {
            let sites = resource.get("Properties").map(|it| it.sites(path, content, absent));
            let sites = sites.unwrap_or_default();
            self.remote
                .extend((sites.is_empty() && content == Content::Template).then_some(node.line));
            for site in sites {
                let is_ready =
                    skip_build || site.path.as_ref().is_some_and(|it| is_built(node, id, it));
                let content =
                    if content == Content::Code && is_ready { Content::Zip } else { content };
                if content == Content::Code && at(node, "Metadata.BuildMethod").is_some() {
                    self.builds.push((id.to_owned(), "has a `BuildMethod`", site.line));
                    continue;
                }
                let runtime = setting("Runtime").and_then(Node::text).map(|it| clip(it, 64));
                let (resource, declared_at) = (clip(id, MAX_TEXT), node.line);
                let has_layers = setting("Layers").is_some();
                self.sites.push(Site {
                    resource,
                    declared_at,
                    content,
                    form,
                    runtime,
                    has_layers,
                    ..site
                });
            }
        }
        let docker = at(node, "Metadata.Dockerfile").or(at(node, "Metadata.DockerContext"));
        let unpushed = match setting("ImageUri").or(at(node, "Properties.Code.ImageUri")) {
            Some(image) => {
                image.text().is_some_and(is_local_image).then(|| docker.unwrap_or(image))
            }
            None => docker.filter(|_| setting("CodeUri").or(setting("InlineCode")).is_none()),
        };
        if let Some(unpushed) = unpushed.filter(|_| kind.ends_with("::Function")) {
            let how = "is an image without an `ImageUri` in a registry";
            self.builds.push((id.to_owned(), how, unpushed.line));
        }
    }

    /// `is_call` says that `node` is under `Transform` or `Fn::Transform`.
    fn includes(&mut self, node: &Node, route: &mut Vec<usize>, is_call: bool) {
        if is_call && node.get("Name").and_then(Node::text) == Some(INCLUDE) {
            let call = Cursor { node, route: route.clone() };
            match call.sites("Parameters.Location", Content::Include, None).pop() {
                Some(site) => self.sites.push(site),
                None => self.remote.push(node.line),
            }
        }
        let items = node.items().iter().map(|item| (item, is_call));

        let fields = node.fields().iter().map(|it| (&it.value, is_transform(&it.key)));
        for (index, (child, is_call)) in items.chain(fields).enumerate() {
            route.push(index);
            self.includes(child, route, is_call);
            route.pop();
        }
    }
}

/// The lines at which a loop or a function may bring in a template. Only a location that is written
/// out is packaged, so each of them is remote.
fn made_by_loops(root: &Node, loops: &Loops) -> Vec<u32> {
    let mut lines = Vec::new();
    // Whether `key` has one value, which is written under that very key.
    let is_fixed = |map: &Node, key: &str| {
        let is_written = |value: &Node| map.get(key).is_some_and(|own| std::ptr::eq(own, value));
        loops.values(map, key).into_iter().all(is_written)
    };
    let is_fixed_at = |map: &Node, outer: &str, inner: &str| {
        is_fixed(map, outer) && map.get(outer).is_some_and(|it| is_fixed(it, inner))
    };
    let has_one_section = is_fixed(root, "Resources");
    let mut pending = loops.values(root, "Resources");
    while let Some(resources) = pending.pop() {
        for field in resources.fields() {
            let resource = &field.value;
            let is_function = field.key.starts_with("Fn::")
                && field.key != "Fn::Transform"
                && !field.key.starts_with("Fn::ForEach");
            pending.extend(resource.items().get(2));
            let hides = |kind: Option<&str>| {
                let Some(kind) = kind else { return true };
                let mut nesting = PROPERTIES.iter().filter(|row| row.2 == Content::Template);
                nesting.find(|row| row.0 == kind).is_some_and(|row| {
                    !has_one_section
                        || !is_fixed(resource, "Type")
                        || !is_fixed_at(resource, "Properties", row.1)
                })
            };
            let hidden = is_function || loops.types(resource).into_iter().any(hides);
            lines.extend(hidden.then_some(resource.line));
        }
    }
    root.walk_maps(&mut |node| {
        for key in ["Transform", "Fn::Transform"] {
            // The body of a loop is a map of its own, which the walk reaches too.
            let makes_key = |it: &Field| it.key != key && loops.may_make(&it.key, key);
            let is_made = !loops.is_empty() && node.fields().iter().any(makes_key);
            for call in node.transform_calls(loops, key) {
                let includes = call.names.iter().any(|name| name.text() == Some(INCLUDE));
                let is_written = !is_made
                    && is_fixed(call.node, "Name")
                    && is_fixed_at(call.node, "Parameters", "Location");
                lines.extend((includes && !is_written).then_some(call.node.line));
            }
        }
    });
    lines
}

/// The lines of an included file that bring in yet another template. Nothing in an included file is
/// packaged, so each of them is remote.
pub fn remote_in_snippet(root: &Node) -> Vec<u32> {
    let (mut lines, loops) = (Vec::new(), Loops::unknown());
    // A snippet may be merged into a nested stack's properties, and replace its location.
    let is_location = |it: &&Node| !it.is_map() || it.get("Type").is_none();
    lines.extend(root.get("Location").map(|it| it.line));
    for key in ["Location", "TemplateURL"] {
        lines.extend(loops.values(root, key).into_iter().filter(is_location).map(|it| it.line));
    }
    root.walk(&mut |node| {
        let names_one = matches!(node.text(), Some(NESTED_STACK | SAM_APPLICATION | INCLUDE));
        let may_be_one = node.get("Properties").is_some() && loops.types(node).contains(&None);
        if names_one || may_be_one || node.get("TemplateURL").is_some() {
            lines.push(node.line);
        }
    });
    lines
}
