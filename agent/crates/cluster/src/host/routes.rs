//! Gathers a list of endpoints from its pages.

use crate::message::Page;
use crate::roster::hash;
use std::collections::BTreeSet;
use std::net::SocketAddr;

#[derive(Default)]
pub struct Routes {
    /// The hash of the list that has been published here.
    pub in_force: u64,
    list: u64,
    gathered: BTreeSet<SocketAddr>,
}

/// Of a list that is in order.
pub fn hash_of(endpoints: &[SocketAddr]) -> u64 {
    hash(postcard::to_vec(endpoints).unwrap_or_default())
}

impl Routes {
    /// Gives the list each time that a page finds it whole.
    pub fn add(&mut self, page: Page) -> Option<Vec<SocketAddr>> {
        if page.list != self.list || self.gathered.len() > page.length as usize {
            (self.list, self.gathered) = (page.list, BTreeSet::new());
        }
        self.gathered.extend(page.endpoints);
        let whole = self.gathered.len() == page.length as usize;
        let list = whole.then(|| self.gathered.iter().copied().collect::<Vec<_>>());
        list.filter(|list| hash_of(list) == self.list)
    }
}
