// Package stored defines the records of hosts' data, of builds and of usage, in the store and on a node's disk.
package stored
