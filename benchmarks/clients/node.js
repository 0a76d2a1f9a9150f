// Plain Node.js, the peer for the workloads that need no browser.

import { createHash, hash } from "node:crypto";
import { createLatencyTrial, getSeconds, serveRequests, startTimer, WrongResultError } from "./worker.js";

function serializeDefinition([name, title, description, schema, annotations, requireConfirmation, target]) {
  return JSON.stringify([name, title, description, schema, annotations, requireConfirmation, target]);
}

function computeSignature(definition) {
  const text = serializeDefinition(definition);
  return [text, hash("sha256", text)];
}

function openSignaturesWorkload(job) {
  let nextSerial = 0;

  // Only the signing is timed. Creating the definitions and checking the results take much longer.
  function signBatch() {
    const serial = String(nextSerial++);
    const texts = job.templates.map((template) => template.replaceAll(job.serial_placeholder, serial));
    const definitions = texts.map((text) => JSON.parse(text));
    const readTimer = startTimer();
    const results = definitions.map(computeSignature);
    const times = readTimer();
    results.forEach(([text, digest], index) => {
      const isExpected = text === texts[index] && digest === createHash("sha256").update(text).digest("hex");
      if (!isExpected) throw new WrongResultError(texts[index], [text, digest]);
    });
    return { digests: results.map(([, digest]) => digest), ...times };
  }

  function runTrial(seconds) {
    let signatureCount = 0;
    let totalElapsedSeconds = 0;
    let totalCpuSeconds = 0;
    const deadline = getSeconds() + seconds;
    while (!signatureCount || getSeconds() < deadline) {
      const { digests, elapsedSeconds, cpuSeconds } = signBatch();
      signatureCount += digests.length;
      totalElapsedSeconds += elapsedSeconds;
      totalCpuSeconds += cpuSeconds;
    }
    return { value: (totalElapsedSeconds / signatureCount) * 1e6, cpu_seconds: totalCpuSeconds / signatureCount };
  }

  return { runTrial, checksum: hash("sha256", signBatch().digests.join("")) };
}

function openUpdateWorkload({ signatures }) {
  const runTrial = createLatencyTrial(async (measureOperation) => {
    const definitions = signatures.map((text) => JSON.parse(text));
    const changed = await measureOperation(() =>
      definitions.filter((definition, index) => serializeDefinition(definition) !== signatures[index]),
    );
    if (changed.length) throw new WrongResultError("An update with unchanged tools", changed);
  });
  return { runTrial };
}

await serveRequests({ signatures: openSignaturesWorkload, update: openUpdateWorkload });
