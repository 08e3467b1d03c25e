// Does to a table panel what Grafana does, with Grafana's own library: transformations, overrides, display and links.
// Reads {panel, results, variables} lists on stdin and writes the tables. Building frames from Prometheus's answer
// and filling in `${...}` happen outside that library, so both are modelled here.
const grafana = require("@grafana/data");
const { get } = require("lodash");
const { lastValueFrom } = require("rxjs");

// The library reads these as it works. Set any earlier, they would make its imports take Node for a browser.
globalThis.window = {};
globalThis.navigator ??= { languages: ["en"] };

grafana.standardTransformersRegistry.setInit(() =>
  [...new Set(Object.values(grafana.standardTransformers))].map((transformer) => ({
    id: transformer.id,
    name: transformer.name,
    transformation: () => Promise.resolve(transformer),
  })),
);
grafana.standardFieldConfigEditorRegistry.setInit(() =>
  ["links", "unit", "decimals", "displayName", "mappings", "noValue", "color", "min"].map((id) => ({
    id,
    path: id,
    name: id,
    process: (value) => value,
    shouldApply: () => true,
  })),
);

function toFrame([refId, result], _, all) {
  const labels = [...new Set(result.flatMap((row) => Object.keys(row.metric)))].sort();
  const column = (name, type, read) => ({ name, type, config: {}, values: result.map(read) });
  const fields = [
    column("Time", "time", (row) => row.value[0] * 1000),
    ...labels.map((label) => column(label, "string", (row) => row.metric[label] ?? "")),
    column(all.length > 1 ? `Value #${refId}` : "Value", "number", (row) => Number(row.value[1])),
  ];
  return { refId, fields, length: result.length };
}

const FORMATS = { raw: String, percentencode: encodeURIComponent, uriencode: encodeURI };

function interpolate(variables, text, scoped, defaultFormat = "raw") {
  return text.replace(/\${(\w+)(?:\.([^:^}]+))?(?::([^}]+))?}/g, (_, name, path, format) => {
    const { frame, field, rowIndex } = scoped.__dataContext.value;
    const macros = { __field: field, __data: { fields: grafana.getFieldDisplayValuesProxy({ frame, rowIndex }) } };
    return FORMATS[format ?? defaultFormat](String(path ? get(macros[name], path) : variables[name]));
  });
}

async function render({ panel, results, variables }) {
  const frames = Object.entries(results).map(toFrame);
  const [frame, ...others] = grafana.applyFieldOverrides({
    data: await lastValueFrom(grafana.transformDataFrame(panel.transformations, frames)),
    fieldConfig: panel.fieldConfig,
    replaceVariables: (...parameters) => interpolate(variables, ...parameters),
    theme: grafana.createTheme(),
  });
  if (others.length) throw new Error(`${panel.title} shows several tables`);
  const cell = (field, row) => ({
    text: grafana.formattedValueToString(field.display(field.values[row])).trim(),
    heat: field.type === "number" ? field.display(field.values[row]).percent : null,
    link: field.getLinks({ valueRowIndex: row })[0]?.href ?? null,
  });
  return {
    headings: frame.fields.map((field) => grafana.getFieldDisplayName(field, frame)),
    rows: Array.from({ length: frame.length }, (_, row) => frame.fields.map((field) => cell(field, row))),
  };
}

const requests = JSON.parse(require("fs").readFileSync(0, "utf8"));
Promise.all(requests.map(render)).then((tables) => process.stdout.write(JSON.stringify(tables)));
