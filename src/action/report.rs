//! What a run tells its workflow: outputs, the plan file and the job summary.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

use super::Runner;
use crate::model::{Counts, EntrySource, MemberPlan, Plan};
use crate::pull::JobResult;
use crate::render;

/// The result of a run.
#[derive(Default)]
pub struct RunReport {
    /// `None` where the event was not for stackgate.
    pub done: Option<JobResult>,
    plan: Option<Plan>,
    note: String,
    warning: String,
}

impl RunReport {
    pub(super) fn of(done: JobResult, plan: Option<Plan>) -> Self {
        Self { done: Some(done), plan, ..Self::default() }
    }

    pub fn failure(error: &anyhow::Error) -> Self {
        Self::of(JobResult::Failed, None).noting(&format!("{error:#}"))
    }

    /// Adds a sentence to the report. It may hold anyone's text.
    pub(super) fn noting(self, note: &str) -> Self {
        Self { note: note.to_owned(), ..self }
    }

    /// Adds a sentence on something that went wrong beside the work.
    pub(super) fn warning(self, warning: &str) -> Self {
        Self { warning: warning.to_owned(), ..self }
    }

    fn result(&self) -> &'static str {
        self.done.map_or("ignored", Into::into)
    }

    pub fn headline(&self) -> String {
        let unexplained =
            matches!(self.done, Some(JobResult::Paused | JobResult::Refused | JobResult::Failed));
        let note = match self.note.as_str() {
            "" if unexplained => "The pull request or issue says why.",
            note => note,
        };
        let result = format!("Result: {}. {note}", self.result());
        format!("{} {}", result.trim_end(), self.warning).trim_end().to_owned()
    }

    pub fn deliver(&self, runner: &Runner) -> Result<()> {
        let mut outputs = vec![("result", self.result().to_owned())];
        let mut summary = render::sentence(&self.headline());
        if let Some(plan) = &self.plan {
            let file = runner.temp.join("stackgate-plan.json");
            let json = render::json::pretty(render::json::plan(plan));
            std::fs::write(&file, json).with_context(|| format!("writing {}", file.display()))?;
            outputs.push(("plan-file", file.display().to_string()));
            outputs.push(("digest", plan.digest().to_string()));
            outputs.extend(counts(plan).map(|(name, count)| (name, count.to_string())));
            summary = format!("{summary}\n\n{}", render::markdown(plan));
        }
        let lines: Vec<_> = outputs.iter().map(|(name, value)| format!("{name}={value}")).collect();
        append(&runner.output_file, &lines.join("\n"))?;
        append(&runner.summary_file, &summary)
    }
}

fn counts(plan: &Plan) -> [(&'static str, usize); 6] {
    let specs = || plan.members.iter().filter_map(|member| member.spec());
    let Counts { create, update, replace, delete } = Counts::of(specs().flat_map(|it| &it.entries));
    let changes = plan.members.iter().filter_map(MemberPlan::pending).count();
    let known = specs().filter(|it| it.source != EntrySource::None).count();
    [
        ("changes", changes),
        ("create", create.most),
        ("update", update.most),
        ("replace", replace.most),
        ("delete", delete.most),
        ("unknown", plan.members.len() - known),
    ]
}

fn append(path: &Path, text: &str) -> Result<()> {
    let file = OpenOptions::new().create(true).append(true).open(path);
    file.and_then(|mut file| writeln!(file, "{text}"))
        .with_context(|| format!("writing {}", path.display()))
}
