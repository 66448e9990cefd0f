//! Puts recorded comments back.

use super::{Comment, Repo};

impl Repo {
    /// Adds a comment with the id and the times that it has, and sends no event.
    pub fn restore_comment(&self, comment: Comment) {
        let mut state = self.github.state();
        state.last_id = state.last_id.max(comment.id);
        state.repo_mut(&self.name).comments.push(comment);
    }
}
