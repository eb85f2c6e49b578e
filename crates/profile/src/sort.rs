//! A stable sort that is compiled once.
//!
//! The standard sorts are compiled anew for each call, which over a hundred calls is a noticeable
//! part of the build and of the program. They remain the choice where sorting shows in a profile.

use std::cmp::Ordering;

/// Sorts the indexes of a slice, and then moves its items to match. Equal items keep their order.
pub trait IndexSort<T> {
    /// Like [`slice::sort_by`].
    fn index_sort_by(&mut self, compare: impl Fn(&T, &T) -> Ordering);

    /// Like [`slice::sort_by_cached_key`].
    fn index_sort_by_key<K: Ord>(&mut self, key: impl FnMut(&T) -> K);

    /// Like [`slice::sort`].
    fn index_sort(&mut self)
    where
        T: Ord,
    {
        self.index_sort_by(T::cmp);
    }
}

impl<T> IndexSort<T> for [T] {
    fn index_sort_by(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        let order = sorted_indexes(self.len(), &|a, b| compare(&self[a], &self[b]));
        permute(order, &mut |a, b| self.swap(a, b));
    }

    fn index_sort_by_key<K: Ord>(&mut self, key: impl FnMut(&T) -> K) {
        let keys = Vec::from_iter(self.iter().map(key));
        let order = sorted_indexes(keys.len(), &|a, b| keys[a].cmp(&keys[b]));
        permute(order, &mut |a, b| self.swap(a, b));
    }
}

fn sorted_indexes(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut order = Vec::from_iter(0..len);
    order.sort_by(|&a, &b| compare(a, b));
    order
}

/// Brings the item at `order[i]` to `i`, one cycle at a time.
fn permute(mut order: Vec<usize>, swap: &mut dyn FnMut(usize, usize)) {
    for start in 0..order.len() {
        let mut at = start;
        loop {
            let from = std::mem::replace(&mut order[at], at);
            if from == start {
                break;
            }
            swap(at, from);
            at = from;
        }
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(wperf_testkit::seeded(64))]
    #[test]
    fn the_order_is_that_of_the_standard_stable_sort(items: Vec<(u8, u16)>) {
        let (mut expected, mut by, mut by_key) = (items.clone(), items.clone(), items);
        expected.sort_by_key(|it| it.0 % 8);
        by.index_sort_by(|a, b| (a.0 % 8).cmp(&(b.0 % 8)));
        by_key.index_sort_by_key(|it| it.0 % 8);
        assert_eq!([by, by_key], [expected.clone(), expected]);
    }
}
