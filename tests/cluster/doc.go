// Package cluster runs examples/pageviews as a leader, a standby and workers, in real processes, with
// a real Kubernetes API server and MinIO. Kafka is kfake. The test plays the kubelet, and
// proxies on loopback play the network.
package cluster
