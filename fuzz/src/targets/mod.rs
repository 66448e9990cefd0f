//! What the fuzzer does with an input. The product's unit tests include this folder too, which keeps
//! it compiling and linted.

mod input;
mod mutation;
mod repository;
mod single;
#[cfg(test)]
mod tests;

/// One parser, with what reads its result.
pub struct Target {
    pub name: &'static str,
    /// Panics at a fault. Returns whether the input was accepted.
    pub run: fn(&[u8]) -> bool,
    /// The words of its format, which white space separates.
    words: &'static str,
}

macro_rules! target {
    ($module:ident::$name:ident) => {
        Target {
            name: stringify!($name),
            run: $module::$name,
            words: include_str!(concat!("../../words/", stringify!($name))),
        }
    };
}

pub static TARGETS: [Target; 9] = [
    target!(repository::template),
    target!(repository::config),
    target!(repository::assembly),
    target!(repository::image),
    target!(single::parameters),
    target!(single::tags),
    target!(single::command),
    target!(single::codeowners),
    target!(single::artifact),
];
