package naming

// Claims decides who holds each name: whoever has claimed it first. A name without variables never clashes with a
// template, since it takes precedence over one. The zero value is ready to use.
type Claims[Owner comparable] struct {
	literal  map[string]Owner
	patterns []Pattern
	owners   []Owner
}

// Holder returns the owner of a name without variables.
func (c *Claims[Owner]) Holder(key string) (holder Owner, isTaken bool) {
	holder, isTaken = c.literal[key]
	return holder, isTaken
}

// ClaimName returns the holder, if the name is taken already.
func (c *Claims[Owner]) ClaimName(key string, owner Owner) (holder Owner, isTaken bool) {
	if holder, isTaken = c.literal[key]; !isTaken {
		if c.literal == nil {
			c.literal = map[string]Owner{}
		}
		c.literal[key] = owner
	}
	return holder, isTaken
}

// ClaimTemplates adds templates for Clashes to compare.
func (c *Claims[Owner]) ClaimTemplates(owner Owner, patterns ...Pattern) {
	for _, pattern := range patterns {
		c.patterns, c.owners = append(c.patterns, pattern), append(c.owners, owner)
	}
}

// Clashes calls found for each two owners whose templates could render one name, until it returns false. The first
// has claimed earlier. If comparing them all would take more than steps, it gives up and returns the last owner.
func (c *Claims[Owner]) Clashes(steps int64, found func(first, second Owner) bool) (last Owner, gaveUp bool) {
	comparedAll := conflicts(steps, c.patterns, func(i, j int) bool {
		return c.owners[i] == c.owners[j] || found(c.owners[i], c.owners[j])
	})
	if !comparedAll {
		last = c.owners[len(c.owners)-1]
	}
	c.patterns, c.owners = nil, nil // Only the literal names are asked for afterwards.
	return last, !comparedAll
}
