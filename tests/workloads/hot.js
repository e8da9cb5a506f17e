// Spins in `leaf`, under `middle`: `node hot.js MILLISECONDS`.
// @ts-check
"use strict";

/** @type {(count: number) => number} */
const leaf = function leaf(count) {
  let sum = 0;
  for (let i = 0; i < count; i++) sum += Math.sqrt(i);
  return sum;
};

/** @param {number} ms */
function middle(ms) {
  let sum = 0;
  const start = process.cpuUsage();
  while (process.cpuUsage(start).user < ms * 1000) sum += leaf(5e6);
  return sum;
}

console.log(`${process.pid} ready ${process.title}`);
middle(Number(process.argv[2]));
