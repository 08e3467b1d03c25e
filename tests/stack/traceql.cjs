// Reads a list of queries on stdin, and writes for each whether Grafana's TraceQL grammar accepts it.
const { parser } = require("@grafana/lezer-traceql");

function parses(query) {
  let whole = true;
  parser.parse(query).iterate({ enter: (node) => void (whole &&= !node.type.isError) });
  return whole;
}

process.stdout.write(JSON.stringify(JSON.parse(require("fs").readFileSync(0, "utf8")).map(parses)));
