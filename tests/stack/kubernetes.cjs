// Reads a list of manifests on stdin, and writes for each what its kind's published schema has against it, or null.
const KINDS = {
  ConfigMap: "kubernetes-models/v1/ConfigMap",
  PrometheusRule: "@kubernetes-models/prometheus-operator/monitoring.coreos.com/v1/PrometheusRule",
};

async function complaint(manifest) {
  const Model = (await import(`${process.env.NODE_PATH}/${KINDS[manifest.kind]}.js`))[manifest.kind];
  try {
    new Model(manifest).validate();
    return Model.is(manifest) ? null : "wrong apiVersion";
  } catch (error) {
    return error.message;
  }
}

const manifests = JSON.parse(require("fs").readFileSync(0, "utf8"));
Promise.all(manifests.map(complaint)).then((found) => process.stdout.write(JSON.stringify(found)));
