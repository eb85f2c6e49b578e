// Between a line of text and a list of arguments. No shell ever sees either.

/**
 * Splits at white space outside quotes. A backslash is an ordinary character, as in Windows' paths.
 * Returns nothing if a quote is not closed.
 */
export function splitWords(line: string): string[] | undefined {
  const quoted = /"([^"]*)"|'([^']*)'/g;
  if (/["']/.test(line.replace(quoted, ""))) return undefined;
  const words: string[] = line.match(/(?:"[^"]*"|'[^']*'|[^\s"'])+/g) ?? [];
  return words.map((word) => word.replace(quoted, "$1$2"));
}

/** The inverse of `splitWords`. */
export function joinWords(words: readonly string[]): string {
  return words.map((word) => (/^[^\s"']+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`)).join(" ");
}

/** The command as it would be typed in PowerShell or in a POSIX shell. */
export function commandLine(words: readonly string[], isWindows: boolean): string {
  if (!isWindows) {
    return words.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
  }
  // PowerShell takes curly quotes for straight ones.
  const line = words.map((word) => (/^[\w+=:./\\-]+$/.test(word) ? word : `'${word.replace(/['‘’‚‛]/g, "$&$&")}'`));
  return (line[0]?.startsWith("'") ? "& " : "") + line.join(" ");
}
