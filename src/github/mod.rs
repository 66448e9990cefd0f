//! GitHub. octocrab's types stop here.
