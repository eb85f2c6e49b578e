// Reads the document that the page carries, and shows it.

import { showComparison } from "./comparison";
import type { WperfComparison } from "./generated/diff";
import type { WperfProfile } from "./generated/profile";
import { showProfile } from "./profile";

const data = JSON.parse(document.getElementById("data")?.textContent ?? "") as WperfProfile | WperfComparison;
if ("runs" in data) showProfile(data);
else showComparison(data);
