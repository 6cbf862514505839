// Decodes the output of payload.py into `config` and `tables`. A table is an array of row objects.
// Each row has its `index`, and a geometry column becomes `shape`, an array of [lat, lon] pairs.
const NEWLINE_BYTE = 10;

async function inflateBase64(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let index = 0; index < characters.length; index++)
    bytes[index] = characters.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).bytes();
}

async function decodePayload(text) {
  const bytes = await inflateBase64(text);
  const headerLength = bytes.indexOf(NEWLINE_BYTE);
  const header = JSON.parse(new TextDecoder().decode(bytes.subarray(0, headerLength)));

  // Reverses the delta encoding. NaN marks a null, and does not affect the running sum.
  function decodeNumbers({ byteOffset, itemSize, count, base, decimals }) {
    const start = headerLength + 1 + byteOffset;
    const buffer = bytes.buffer.slice(start, start + itemSize * count);
    const values = new Float64Array(
      itemSize === 4 ? new Float32Array(buffer) : new Float64Array(buffer),
    );
    const scale = 10 ** decimals;
    for (let index = 0, sum = base; index < count; index++) {
      if (Number.isNaN(values[index])) continue;
      sum += values[index];
      values[index] = sum / scale;
    }
    return values;
  }

  // Longitudes stay within 180° of the first, so that a map across the antimeridian is contiguous.
  let referenceLon = null;
  function unwrapLongitude(lon) {
    referenceLon ??= lon;
    return lon - 360 * Math.round((lon - referenceLon) / 360);
  }

  function decodeShapes(column, rows) {
    const [offsets, lons, lats] = [column.offsets, column.lon, column.lat].map(decodeNumbers);
    for (const row of rows) {
      row.shape = [];
      for (let vertex = offsets[row.index]; vertex < offsets[row.index + 1]; vertex++) {
        row.shape.push([lats[vertex], unwrapLongitude(lons[vertex])]);
      }
    }
  }

  function decodeValues(name, column, rows) {
    const values = column.values ?? decodeNumbers(column.numbers);
    const convertValue = column.dictionary
      ? (code) => column.dictionary[code]
      : name.endsWith("lon") && unwrapLongitude;
    for (const row of rows) {
      const value = values[row.index];
      row[name] = Number.isNaN(value) ? null : convertValue ? convertValue(value) : value;
    }
  }

  function decodeTable({ length, columns }) {
    // Rows that are created with every field share one hidden class, which is several times faster.
    const emptyRow = Object.fromEntries(
      ["index", "shape", ...Object.keys(columns)].map((name) => [name, null]),
    );
    const rows = Array.from({ length }, (_, index) => ({ ...emptyRow, index }));
    for (const [name, column] of Object.entries(columns)) {
      if (column.offsets) decodeShapes(column, rows);
      else decodeValues(name, column, rows);
    }
    return rows;
  }

  // The roads are decoded first, so that they set `referenceLon`.
  const layouts = Object.entries(header.tables).sort(
    ([a], [b]) => (b === "roads") - (a === "roads"),
  );
  return {
    config: header.config,
    tables: Object.fromEntries(layouts.map(([name, layout]) => [name, decodeTable(layout)])),
  };
}

const { config, tables } = await decodePayload(document.getElementById("payload").textContent);
