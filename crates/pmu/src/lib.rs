//! Internal to wperf: Event and metric definitions, CPU identity, formulas and counter scheduling.
