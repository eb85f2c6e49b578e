//! Processor groups, into which Windows divides a machine of more than 64 cores.

/// Some of the cores of one processor group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Affinity {
    /// The group's number.
    pub group: u16,
    /// A bit for each core, counted from the group's first.
    pub mask: u64,
}

/// Sorts `cores`, which are numbered across the machine, into groups of the given `sizes`.
pub fn affinities(cores: &[u32], sizes: &[u32]) -> Vec<Affinity> {
    let mut first = 0;
    let each_group = (0..).zip(sizes).map(|(group, &size)| {
        let within = cores.iter().filter_map(|core| core.checked_sub(first));
        let mask = within.filter(|&bit| bit < size.min(64)).fold(0, |mask, bit| mask | 1 << bit);
        first += size;
        Affinity { group, mask }
    });
    each_group.filter(|affinity| affinity.mask != 0).collect()
}

#[test]
fn cores_are_numbered_across_groups_of_any_size() {
    let affinity = |group, mask| Affinity { group, mask };
    assert_eq!(affinities(&[0, 3], &[8]), [affinity(0, 0b1001)]);
    assert_eq!(affinities(&[40, 79], &[40, 40]), [affinity(1, 1 << 39 | 1)]);
    assert_eq!(affinities(&[63, 64], &[64, 16]), [affinity(0, 1 << 63), affinity(1, 1)]);
}
