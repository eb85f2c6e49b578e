// What this machine can measure, from `wperf doctor`, `wperf list` and `wperf test`.

export interface Doctor {
  format: string;
  version: number;
  wperf: string;
  host: { os: string; os_release: string; arch: string; cpu: string; cores: number | null };
  checks: { name: string; status: "ok" | "limited" | "missing"; finding: string; remedy: string | null }[];
}

export interface Listing {
  Predefined_Events: { Alias_Name: string; Event_Type: string; Description?: string }[];
  Predefined_Metrics?: { Metric: string; Description?: string }[];
  Predefined_Groups_of_Metrics?: { Group: string; Description?: string }[];
}

export interface Configuration {
  Test_Results: { Test_Name: string; Result: string }[];
}

export interface Choice {
  name: string;
  description: string;
}

export interface Machine {
  events: (Choice & { usesCounter: boolean })[];
  metrics: Choice[];
  /** The model of each core. */
  cores: string[];
  /** The number of free general counters, where it is known. */
  counters?: number;
  /** Why SPE cannot be used, if it cannot. */
  speProblem?: string;
}

const TOP_DOWN: Choice = {
  name: "topdown",
  description: "The first stage of Arm's top-down method, where the CPU has one",
};

export function describeMachine(doctor: Doctor, listing: Listing, cores: string[], test?: Configuration): Machine {
  const events = listing.Predefined_Events
    // SPE has a section of its own.
    .filter((row) => row.Event_Type !== "[SPE filter]" && !row.Alias_Name.startsWith("arm_spe"))
    .map(({ Alias_Name: name, Event_Type: type, Description: description = "" }) => ({
      name,
      description,
      usesCounter: type === "[core PMU event]" && !["cpu_cycles", "cycles"].includes(name),
    }));
  const groups = (listing.Predefined_Groups_of_Metrics ?? []).map((row) => choice(row.Group, row.Description));
  const metrics = (listing.Predefined_Metrics ?? []).map((row) => choice(row.Metric, row.Description));
  const counters = test?.Test_Results.find((row) => row.Test_Name === "PMU_CTL_QUERY_HW_CFG [gpc_num]");
  const spe = doctor.checks.find((check) => check.name === "SPE" && check.status === "missing");
  return {
    events,
    metrics: [...(groups.length > 0 ? [TOP_DOWN] : []), ...groups, ...metrics],
    cores,
    counters: parseInt(counters?.Result ?? "", 16) || undefined,
    speProblem: spe?.finding,
  };
}

function choice(name: string, description = ""): Choice {
  return { name, description };
}
