//! Reading the members' templates from S3, level by level, and loading the members again with them.
//!
//! A run reads each object once, so what it checks, digests and uploads are the same bytes. An apply
//! is another run: it reads them again, and an object that has changed gives another digest.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use futures::{StreamExt, stream};
use itertools::Itertools;

use super::load::bundle;
use super::session::EngineSession;
use crate::aws::ObjectError;
use crate::budget::block_in_place;
use crate::graph::{EnvironmentRegion, MemberNode, Restriction};
use crate::model::{MemberName, S3Object};
use crate::package::Objects;
use crate::planner::context::Purpose;
use crate::template::MAX_BYTES;

const CONCURRENT_READS: usize = 32;
/// Limits of one run. Equal objects count once towards the bytes.
const MAX_READS: usize = 20_000;
const MAX_TOTAL_BYTES: usize = 64 << 20;

/// One object, as one environment reads it.
type ObjectRead = (EnvironmentRegion, S3Object);

/// Why an object was not read.
struct ReadFailure {
    sentence: String,
    /// S3 did not answer, so the same request may succeed later.
    may_pass: bool,
}

/// What a run has read of S3.
#[derive(Default)]
pub struct Downloads {
    pub objects: BTreeMap<EnvironmentRegion, Objects>,
    contents: HashSet<Arc<[u8]>>,
    bytes: usize,
    reads: usize,
    unanswered: BTreeSet<ObjectRead>,
    /// For each member that lacks an object, the reason and whether that may pass.
    lacking: BTreeMap<MemberName, ReadFailure>,
}

/// Gives the members that AWS is asked about their templates from S3. Those that are not selected
/// need them too, since any member's templates may tie it to a selected one.
pub async fn read_templates(
    session: &EngineSession<'_>,
    nodes: &mut [MemberNode],
    is_needed: impl Fn(&MemberNode) -> bool,
) -> Downloads {
    let mut downloads = Downloads::default();
    // Their accounts and regions may have become known.
    let is_open = |node: &MemberNode| matches!(&node.bundle, Some(Ok(it)) if it.has_unknown_urls);
    let mut online = Vec::from_iter(nodes.iter_mut().filter(|node| node.limit.is_none()));
    online.retain(|node| is_needed(node) && (is_open(node) || !unread(node).is_empty()));
    while !online.is_empty() {
        let wanted = online.iter().flat_map(|node| unread(node)).collect();
        downloads.read(wanted, |read| download(session, read)).await;
        block_in_place(|| online.iter_mut().for_each(|node| downloads.load(session, node)));
        online.retain(|node| !unread(node).is_empty());
    }
    downloads
}

/// Lists the objects that a member still needs.
fn unread(node: &MemberNode) -> Vec<ObjectRead> {
    let objects = match &node.bundle {
        Some(Ok(bundle)) => Vec::from_iter(bundle.unread.keys()),
        Some(Err(broken)) => Vec::from_iter(broken.unread.as_deref()),
        None => Vec::new(),
    };
    objects.into_iter().map(|object| (node.site(), object.clone())).collect()
}

impl Downloads {
    /// Gives each of these reads its result.
    async fn read<F>(&mut self, wanted: BTreeSet<ObjectRead>, download: impl Fn(ObjectRead) -> F)
    where
        F: Future<Output = (ObjectRead, Result<Arc<[u8]>, ReadFailure>)>,
    {
        let mut wanted = Vec::from_iter(wanted);
        wanted.retain(|(site, object)| {
            !self.objects.get(site).is_some_and(|it| it.contains_key(object))
        });
        let allowed = Vec::from_iter(wanted.iter().take(MAX_READS - self.reads).cloned());
        self.reads += allowed.len();
        let requests = Vec::from_iter(allowed.into_iter().map(download));
        let mut answers = stream::iter(requests).buffered(CONCURRENT_READS);
        while self.bytes <= MAX_TOTAL_BYTES
            && let Some((read, answer)) = answers.next().await
        {
            self.keep(read, answer);
        }
        for (site, object) in wanted {
            let refusal = format!(
                "`{object}` was not read, since one plan reads at most {MAX_READS} objects and {} \
                 MiB of templates from S3. Keep some of them in the repository.",
                MAX_TOTAL_BYTES >> 20
            );
            self.objects.entry(site).or_default().entry(object).or_insert(Err(refusal));
        }
    }

    fn keep(&mut self, (site, object): ObjectRead, answer: Result<Arc<[u8]>, ReadFailure>) {
        let answer = match answer {
            Ok(bytes) => {
                if self.contents.insert(bytes.clone()) {
                    self.bytes += bytes.len();
                }
                if self.bytes > MAX_TOTAL_BYTES {
                    return;
                }
                Ok(self.contents.get(&bytes).cloned().unwrap_or(bytes))
            }
            Err(ReadFailure { sentence, may_pass }) => {
                self.unanswered.extend(may_pass.then(|| (site.clone(), object.clone())));
                Err(sentence)
            }
        };
        self.objects.entry(site).or_default().insert(object, answer);
    }

    /// Loads a member again with what its environment has read.
    fn load(&mut self, session: &EngineSession<'_>, node: &mut MemberNode) {
        let objects = self.objects.entry(node.site()).or_default();
        for read in unread(node) {
            if let Some(Err(sentence)) = objects.get(&read.1) {
                let may_pass = self.unanswered.contains(&read);
                let failure = ReadFailure { sentence: sentence.clone(), may_pass };
                self.lacking.insert(node.name().clone(), failure);
            }
        }
        node.bundle = Some(bundle(node, session.tree, &session.engine.templates, objects));
    }

    /// Tells the `seeds` of each member beside them that lacks a template, and so may be tied to
    /// them unseen. They fail where S3 did not answer, and are warned where it refused, since a
    /// template that is gone must not hold up every other stack.
    pub fn tell_neighbours(
        &self,
        session: &EngineSession<'_>,
        nodes: &mut [MemberNode],
        seeds: &BTreeSet<MemberName>,
    ) {
        let place = |node: &MemberNode| (node.key.account.clone(), node.key.region.clone());
        let lacking =
            nodes.iter().filter_map(|it| Some((place(it), self.lacking.get_key_value(it.name())?)));
        let lacking = lacking.into_group_map();
        for node in nodes.iter_mut().filter(|it| it.limit.is_none() && seeds.contains(it.name())) {
            let others =
                lacking.get(&place(node)).filter(|_| !self.lacking.contains_key(node.name()));
            let others = others.map_or(&[][..], Vec::as_slice);
            let unseen = |(name, failure): &(&MemberName, &ReadFailure)| {
                format!(
                    "It is not known whether `{name}` is tied to this stack. {}",
                    failure.sentence
                )
            };
            if let Some(other) = others.iter().find(|(_, failure)| failure.may_pass) {
                node.limit = Some(Restriction::Forbidden(unseen(other)));
            } else if let Some(other) = others.iter().find(|(name, _)| !seeds.contains(name)) {
                session.warn(node.name(), unseen(other));
            }
        }
    }
}

/// Reads one object with the environment's plan role, in an apply too: that role alone then needs
/// the right, and applying one environment does not take up the apply role of another.
async fn download(
    session: &EngineSession<'_>,
    read: ObjectRead,
) -> (ObjectRead, Result<Arc<[u8]>, ReadFailure>) {
    let (site, object) = &read;
    let failure = |why: String, may_pass| ReadFailure {
        sentence: format!("`{object}` cannot be read: {}.", why.trim_end_matches('.')),
        may_pass,
    };
    let answer = match session.clients_as(site, Purpose::Plan).await {
        _ if session.run.cancel.is_cancelled() => {
            Err(failure("the run was cancelled".into(), true))
        }
        Err(error) => Err(failure(error.to_string(), true)),
        Ok(clients) => clients.object(object, MAX_BYTES).await.map_err(|error| {
            let (fix, may_pass) = remedy(&error);
            failure(format!("{}. {fix}", error.to_string().trim_end_matches('.')), may_pass)
        }),
    };
    (read, answer)
}

/// Says what to do about a failed read, and whether it may pass by itself.
fn remedy(error: &ObjectError) -> (&'static str, bool) {
    match error {
        ObjectError::TooLarge(_) => ("CloudFormation takes a template of 1 MB", false),
        ObjectError::Aws(error) if error.is("AccessDenied") => (
            "S3 also says this of an object that is missing. The plan role needs `s3:GetObject` \
             and `s3:GetObjectVersion` on it: see `TemplateSources` in deploy/aws/roles.yaml. A \
             bucket of another account must allow that too",
            false,
        ),
        ObjectError::Aws(error) if error.is_refusal() => ("Check the URL and the version", false),
        ObjectError::Aws(_) | ObjectError::BrokenOff => ("Try again", true),
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use testkit::limits::holds;

    use super::*;

    /// Reads two objects, which hold the same byte, after what `so_far` has read.
    fn read_two(mut so_far: Downloads) -> Result<(), String> {
        let site = EnvironmentRegion { environment: "prod".into(), region: "eu-west-1".into() };
        let read = |url| (site.clone(), S3Object::parse(url).unwrap());
        let wanted = ["s3://parts/a", "s3://parts/b"].map(read).into();
        let download = |read| std::future::ready((read, Ok(Arc::from(&b"x"[..]))));
        so_far.read(wanted, download).now_or_never().unwrap();
        so_far.objects[&site].values().try_for_each(|answer| answer.clone().map(drop))
    }

    #[test]
    fn the_limits_on_what_a_plan_reads() {
        let refusal =
            "`s3://parts/b` was not read…20000 objects…Keep some of them in the repository";
        holds("Objects that one plan reads from S3", 20_000, refusal, |count| {
            read_two(Downloads { reads: count - 2, ..Downloads::default() })
        });
        let refusal = "`s3://parts/a` was not read…64 MiB…Keep some of them in the repository";
        holds("The size of those objects", 64 << 20, refusal, |bytes| {
            read_two(Downloads { bytes: bytes - 1, ..Downloads::default() })
        });
    }
}
