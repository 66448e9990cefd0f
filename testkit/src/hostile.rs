//! Pull requests that keep every limit on one file, and are far too much as a whole.

use rand::rngs::StdRng;
use rand::{RngCore, SeedableRng};

use crate::github::Files;

const TOPIC: &str = "Resources:\n  Topic: {Type: AWS::SNS::Topic}\n";

/// Components that each have a template of their own.
fn components(count: usize, template: impl Fn(usize) -> String) -> Files {
    let entries = (0..count).map(|n| format!("  h{n}: {{template: h{n}.yaml}}\n"));
    let files: Files = (0..count).map(|n| (format!("h{n}.yaml"), template(n))).collect();
    files.with("stackgate.yml", format!("components:\n{}", String::from_iter(entries)))
}

/// Templates of 300 bytes, each of which has 100,000 values once its aliases are expanded.
pub fn aliases(count: usize) -> Files {
    let ten = |item: &str| [item; 10].join(",");
    let level = |n: usize| format!("  a{n}: &a{n} [{}]\n", ten(&format!("*a{}", n - 1)));
    let levels = String::from_iter((1..5).map(level));
    components(count, |n| {
        format!("Metadata:\n  a0: &a0 [{}]\n{levels}{TOPIC}", ten(&n.to_string()))
    })
}

/// Components that share a template of 500 bytes, with loops so deep that each go over ten items.
pub fn loops(count: usize, depth: usize) -> Files {
    let name = String::from_iter((0..depth).map(|n| format!("${{V{n}}}")));
    let topic = "{Type: AWS::SNS::Topic, Properties: {DisplayName: !Ref AWS::StackName}}";
    let mut body = format!("{{'T{name}': {topic}}}");
    for n in 0..depth {
        body = format!("{{'Fn::ForEach::L{n}': [V{n}, [a,b,c,d,e,f,g,h,i,j], {body}]}}");
    }
    let entries = String::from_iter((0..count).map(|n| format!("  h{n}: {{template: h.yaml}}\n")));
    Files::from([
        ("stackgate.yml", format!("components:\n{entries}")),
        ("h.yaml", format!("Transform: AWS::LanguageExtensions\nResources: {body}\n")),
    ])
}

/// Templates that each repeat one key so many times.
pub fn repeated_keys(count: usize, keys: usize) -> Files {
    components(count, |n| format!("{TOPIC}Metadata:\n{}", format!(" a{n}: 1\n").repeat(keys)))
}

/// A parameter and a value for another, whose names are so long.
pub fn long_names(length: usize) -> Files {
    let (declared, given) = ("a".repeat(length), "b".repeat(length));
    Files::from([
        ("stackgate.yml", "components: {h: {template: h.yaml, parameter_files: p.txt}}".to_owned()),
        (
            "h.yaml",
            format!("Parameters:\n  ? {declared}\n  : {{Type: String, Default: x}}\n{TOPIC}"),
        ),
        ("p.txt", format!("{given}=1\n")),
    ])
}

/// Components that share one folder of code, with so many files of a megabyte.
pub fn shared_code(count: usize, megabytes: usize) -> Files {
    let function = "Resources:\n  F:\n    Type: AWS::Lambda::Function\n    \
                    Properties: {Code: code, Handler: a.h, Runtime: python3.13, Role: r}\n";
    let code = (0..megabytes).map(|n| (format!("code/{n}.bin"), vec![0; 1 << 20]));
    components(count, |_| function.to_owned()).and(Files::from_iter(code))
}

/// Symlinks whose targets are as long as they may be.
pub fn symlinks(count: usize) -> Files {
    let target = "x".repeat(4096);
    let add = |files: Files, n: usize| files.symlink(format!("links/{}/{n}", n / 1000), &target);
    (0..count).fold(components(1, |_| TOPIC.to_owned()), add)
}

/// Files of a mebibyte that do not compress.
pub fn noise(mebibytes: usize) -> Files {
    let mut random = StdRng::seed_from_u64(1);
    let file = |n| {
        let mut bytes = vec![0; 1 << 20];
        random.fill_bytes(&mut bytes);
        (format!("noise/{n}"), bytes)
    };
    components(1, |_| TOPIC.to_owned()).and(Files::from_iter((0..mebibytes).map(file)))
}
