//! Assemblies, made into members.
