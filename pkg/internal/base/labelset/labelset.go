// Package labelset works on maps of labels and annotations.
package labelset

// Known returns the labels of something that exists, which are never nil.
func Known(own map[string]string) map[string]string {
	if own == nil {
		return map[string]string{}
	}
	return own
}

// Pick returns the keys that lookup finds, with their values.
func Pick(keys []string, lookup func(key string) (string, bool)) (picked map[string]string) {
	for _, key := range keys {
		value, found := lookup(key)
		if !found {
			continue
		}
		if picked == nil {
			picked = map[string]string{}
		}
		picked[key] = value
	}
	return picked
}
