// Package messages defines what enters the Raft log and its snapshots, and the calls
// between nodes. A released field keeps its number and its meaning.
package messages
