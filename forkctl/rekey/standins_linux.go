package rekey

import "context"

// StandIns is for accounts that are made anew. The result takes the verifier that PostgreSQL, MySQL or MariaDB
// stores for one, and returns the stand-in of its password, or nil if that is no known credential.
func StandIns(ctx context.Context, credentials []Credential) func(account, stored string) ([]byte, error) {
	known := &matcher{passwords: passwordsOf(credentials), cancelled: ctx.Err}
	return func(account, stored string) ([]byte, error) {
		if v := postgresVerifier(account, stored); v.of != nil {
			return known.match(v)
		}
		return known.match(mysqlVerifier(stored))
	}
}
