//! What a file comes to once it is read. With aliases or very short lines that is far more than its
//! size, and each member that uses the file holds a copy.

use super::tag_file::Tags;
use super::{Assignment, ParameterFile, ParameterValue, TagFile};
use crate::model::Problem;

/// An ordinary file takes up to this many times its size.
const USUAL_GROWTH: usize = 4;

/// Something that is read from a file.
pub trait Weight {
    /// About how many bytes a copy takes.
    fn weight(&self) -> usize;

    /// How much larger than its `file_bytes` an ordinary file of this weight would be.
    fn growth(&self, file_bytes: usize) -> usize {
        (self.weight() / USUAL_GROWTH).saturating_sub(file_bytes)
    }
}

impl Weight for ParameterFile {
    fn weight(&self) -> usize {
        let one = |(name, given): (&String, &Assignment)| {
            name.len() + given.file.len() + given.value.items().weight()
        };
        let parameters: usize = self.parameters.iter().map(one).sum();
        parameters + self.tags.weight() + self.stack_policy.weight() + self.problems.weight()
    }
}

impl Weight for TagFile {
    fn weight(&self) -> usize {
        self.tags.weight() + self.problems.weight()
    }
}

impl Weight for ParameterValue {
    fn weight(&self) -> usize {
        let inside = match self {
            Self::Text(it) | Self::Export(it) | Self::Ssm(it) | Self::File(it) => it.len(),
            Self::Output { member, output } => member.as_str().len() + output.len(),
            Self::StackOutput { stack, output } => stack.len() + output.len(),
            Self::Stack(member) => member.as_str().len(),
            Self::List(items) => items.weight(),
            Self::Previous => 0,
        };
        size_of::<Self>() + inside
    }
}

impl Weight for Tags {
    fn weight(&self) -> usize {
        self.iter().map(|(key, value)| key.weight() + value.weight()).sum()
    }
}

impl Weight for Problem {
    fn weight(&self) -> usize {
        self.message.weight() + self.file.weight()
    }
}

impl Weight for String {
    fn weight(&self) -> usize {
        size_of::<Self>() + self.len()
    }
}

impl<T: Weight> Weight for Option<T> {
    fn weight(&self) -> usize {
        self.as_slice().weight()
    }
}

impl<T: Weight> Weight for [T] {
    fn weight(&self) -> usize {
        self.iter().map(T::weight).sum()
    }
}
