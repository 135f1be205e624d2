// Package webhook posts a stream's records to an HTTP endpoint in batches, at least once.
//
//	weir.To(alerts, "alerts", webhook.JSON[Alert](url).Header("Authorization", "Bearer "+token))
//
// Batches wait in the checkpoint, and are sent in order once that is complete. A batch may be
// sent again, after a failed request or when a process starts. It then has the same body and the
// same Idempotency-Key header, so an endpoint that remembers keys takes each record once.
package webhook
