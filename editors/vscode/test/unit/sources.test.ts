import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { fit, staleness } from "../../src/sources/freshness";
import { applyMapping, globFor, mappingFor, matchBySuffix } from "../../src/sources/paths";

/** The workspace's file for each recorded path. */
function match(recorded: string[], workspace: string[], root = "/home/me/app/") {
  const matches = matchBySuffix(
    recorded,
    workspace.map((relative) => ({ path: root + relative, relative })),
  );
  return recorded.map((path) => matches.get(path)?.slice(root.length));
}

test("paths from Windows match whatever their case and slashes", () => {
  assert.deepEqual(match(["D:\\a\\1\\s\\SSL\\ssl_lib.c"], ["ssl/ssl_lib.c", "test/ssl_lib.c"]), ["ssl/ssl_lib.c"]);
  assert.deepEqual(match(["C:/Src/x/../main.c"], ["main.c"], "c:\\src\\"), ["main.c"]);
});

test("case counts between paths from Linux", () => {
  assert.deepEqual(match(["/b/net/xt_MARK.c"], ["net/xt_mark.c", "net/xt_MARK.c"]), ["net/xt_MARK.c"]);
});

test("a tie or a bare name is no match", () => {
  assert.deepEqual(match(["/b/src/lib.rs"], ["one/src/lib.rs", "two/src/lib.rs"]), [undefined]);
  assert.deepEqual(match(["/usr/include/util.h"], ["src/util.h"]), [undefined]);
});

test("a library's file does not take the place of the user's", () => {
  assert.deepEqual(match(["/registry/serde/src/lib.rs", "/ci/app/src/lib.rs"], ["src/lib.rs"]), [
    undefined,
    "src/lib.rs",
  ]);
});

test("one answer places the file's neighbours", () => {
  const mapping = mappingFor("D:\\a\\s\\ssl\\ssl_lib.c", "/home/me/openssl/ssl/ssl_lib.c");
  assert.equal(applyMapping(mapping, "d:/a/s/crypto/aes.c"), "/home/me/openssl/crypto/aes.c");
  assert.equal(applyMapping(mapping, "D:\\a\\sdk\\aes.c"), undefined);
});

test("an answer for a renamed or a relative file does not spread to all others", () => {
  assert.equal(applyMapping(mappingFor("/b/old.c", "/w/new.c"), "/b/old.c"), "/w/new.c");
  assert.equal(applyMapping(mappingFor("/b/old.c", "/w/new.c"), "/b/other.c"), undefined);
  assert.equal(applyMapping(mappingFor("src/a.c", "/w/src/a.c"), "src/a.c"), "/w/src/a.c");
  assert.equal(applyMapping(mappingFor("src/a.c", "/w/src/a.c"), "/usr/a.c"), undefined);
});

test("a name's own brackets are not a pattern", () => {
  assert.equal(globFor("[a]1.c"), "**/?[aA]?1.[cC]");
});

test("letters beyond ASCII are found in either case", () => {
  assert.equal(globFor("üb ер.c"), "**/*[bB]?*.[cC]");
});

test("an earlier version's hits are left out, and that is said", () => {
  const changed = "changed since the recording";
  assert.deepEqual(fit([3], [undefined]), { files: [3] });
  assert.deepEqual(fit([3, 5], [changed, undefined]), { files: [5], isPartial: true });
  assert.deepEqual(fit([3, 5], [changed, changed]), { files: [3, 5], stale: changed });
});

test("a hash outlives line endings and a byte order mark, but not an edit", () => {
  for (const algorithm of ["md5", "sha1", "sha256"]) {
    const hash = { algorithm, value: createHash(algorithm).update("\ufeffé\r\nb\r\n").digest("hex") };
    assert.equal(staleness(hash, 0, { text: "é\nb\n", modified: 9 }), undefined);
    assert.equal(staleness(hash, 9, { text: "\né\nb\n", modified: 0 }), "changed since the recording");
  }
});

test("a file in another encoding is known by its bytes", () => {
  const bytes = Buffer.from("é\n", "latin1");
  const hash = { algorithm: "md5", value: createHash("md5").update(bytes).digest("hex") };
  assert.equal(staleness(hash, 0, { text: "é\n", bytes, modified: 9 }), undefined);
});

test("without a hash, only a later change is flagged", () => {
  assert.equal(staleness(undefined, 5, { text: "", modified: 4 }), undefined);
  assert.equal(staleness(undefined, 5, { text: "", modified: 6 }), "may have changed since the recording");
  assert.equal(
    staleness({ algorithm: "outdated", value: "" }, 5, { text: "", modified: 4 }),
    "changed after the build",
  );
});
