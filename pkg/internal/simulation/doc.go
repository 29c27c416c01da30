// Package simulation tests how the server's features combine. It has only tests.
//
// Two real replicas run in one process, against a host and remotes in memory, on the clock of testing/synctest. A
// history is a list of steps in a small language (steps_test.go), drawn from a seed. A model that shares no code with
// the server (model_test.go) says what the steps mean, and the five promises of docs/architecture.md are checked
// against it after each step, at each write of a target, and at each event of a watch.
package simulation
