//! A map from names to values that is made once and then only read.

use std::{fmt, iter, ops, slice};

/// Its entries are sorted by name. Most of a template's maps have two or three, for which a
/// `BTreeMap` takes room for eleven.
#[derive(Clone, PartialEq, Eq)]
pub struct NameMap<V>(Box<[(String, V)]>);

type Iter<'a, V> = iter::Map<slice::Iter<'a, (String, V)>, fn(&(String, V)) -> (&String, &V)>;

impl<V> NameMap<V> {
    pub fn get(&self, name: &str) -> Option<&V> {
        let at = self.0.binary_search_by(|(key, _)| key.as_str().cmp(name)).ok()?;
        Some(&self.0[at].1)
    }

    pub fn contains_key(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> Iter<'_, V> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> + Clone {
        self.0.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> + Clone {
        self.0.iter().map(|(_, value)| value)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.0.iter_mut().map(|(_, value)| value)
    }
}

impl<V> Default for NameMap<V> {
    fn default() -> Self {
        Self(Box::default())
    }
}

/// Of entries with one name, the last wins.
impl<V> FromIterator<(String, V)> for NameMap<V> {
    fn from_iter<I: IntoIterator<Item = (String, V)>>(entries: I) -> Self {
        let entries = entries.into_iter();
        let mut all = Vec::with_capacity(entries.size_hint().1.unwrap_or(0));
        all.extend(entries);
        all.reverse();
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all.dedup_by(|a, b| a.0 == b.0);
        Self(all.into())
    }
}

impl<'a, V> IntoIterator for &'a NameMap<V> {
    type Item = (&'a String, &'a V);
    type IntoIter = Iter<'a, V>;

    fn into_iter(self) -> Iter<'a, V> {
        self.iter()
    }
}

impl<V> ops::Index<&str> for NameMap<V> {
    type Output = V;

    fn index(&self, name: &str) -> &V {
        self.get(name).expect("the map has this name")
    }
}

impl<V: fmt::Debug> fmt::Debug for NameMap<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::prelude::*;

    use super::*;

    #[test]
    fn it_reads_as_a_btree_map_of_the_same_entries() {
        let mut rng = StdRng::seed_from_u64(1);
        for length in 0..60 {
            let entries =
                Vec::from_iter((0..length).map(|n| (rng.random_range(0..30).to_string(), n)));
            let (map, expected) =
                (NameMap::from_iter(entries.clone()), BTreeMap::from_iter(entries));
            assert!(map.iter().eq(&expected));
            for name in (0..30).map(|n| n.to_string()) {
                assert_eq!(map.get(&name), expected.get(&name));
            }
        }
    }
}
