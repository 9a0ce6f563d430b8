// Console output lies at a fixed address, where the host can read it even after stopping the cell.
// The host finds it by the marker, which the first output overwrites.
({ library, limits, show }) => {
  const buffer = new ArrayBuffer(4 + 2 * limits.outputChars);
  const written = new Uint32Array(buffer, 0, 1);
  const output = new Uint16Array(buffer, 4);
  [...limits.marker].forEach((character, i) => (output[i] = character.charCodeAt(0)));

  const margin = { text: "" };

  function log(...values) {
    const start = written[0];
    if (start > limits.outputChars) return;
    if (values.length > 1 && typeof values[0] === "string" && values[0].includes("%")) {
      values = library("console").substitute(values);
    }
    const text = values.map(show).join(" ");
    const line = `${margin.text ? text.replace(/^/gm, margin.text) : text}\n`;
    const room = limits.outputChars - start;
    for (let i = 0; i < line.length && i < room; i++) output[start + i] = line.charCodeAt(i);
    written[0] += line.length;
  }

  globalThis.console = { log, info: log, warn: log, error: log, debug: log, dirxml: log };
  const others = `assert clear count countReset dir group groupCollapsed groupEnd profile profileEnd
    table time timeEnd timeLog timeStamp trace`;
  for (const name of others.split(/\s+/)) console[name] = (...values) => void library("console")[name]?.(...values);

  return { charsLogged: () => written[0], log, margin };
}
