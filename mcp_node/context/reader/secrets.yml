# Kingfisher's own rules know the keys of some 400 services. These add what has no fixed form,
# and what it reports only together with something else. The first group is what gets masked.
rules:
  - name: A quoted value with a secret's name
    id: mesh.quoted-secret
    confidence: medium
    pattern: |
      (?xi)
      (?:passw(?:or)?d|passphrase|secret|token|(?:api|access|private|secret)[_-]?key)
      (?:\\?["']|\*\*|`)?[\x20\t]{0,3}(?::=|=>|[=:])(?:\*\*)?[\x20\t]{0,3}
      \\?["']([^\s"'$<{*][^\n"']{4,}[^\n"'\\])\\?["']

  - name: A variable with a secret's name
    id: mesh.secret-variable
    confidence: medium
    pattern: |
      (?x)
      (?:PASSW(?:OR)?D|PASSPHRASE|_PASS|SECRET|TOKEN|_KEY|--password|--token|[?&](?:access_)?token)
      =([^\s"'`$<{*][^\s"'`]{5,})

  - name: A bare value with a secret's name
    id: mesh.bare-secret
    confidence: medium
    # Without a digit, it is more likely code or prose: `token: Optional`, "the password is wrong".
    pattern: |
      (?xi)
      (?:passw(?:or)?d|passphrase|secret|token|(?:api|access|private|secret)[_-]?key|密码|密钥)
      (?:\*\*|`)?(?:[\x20\t]{0,3}(?:[=:]|：|是)|\x20is)(?:\*\*)?[\x20\t]{0,3}`?
      ([a-z0-9_+/=!@\#%^&*~-][a-z0-9_+/=!@\#%^&*~.$-]{6,}[a-z0-9_+/=!@\#%^&*~$-])
    pattern_requirements:
      min_digits: 1

  - name: A password in a URL
    id: mesh.url-password
    confidence: medium
    pattern: '://[^\s/:@]{0,100}:([^\s/@$<{*][^\s/@]{2,200})@[A-Za-z0-9]'

  - name: An HTTP authorization
    id: mesh.authorization
    confidence: medium
    pattern: |
      (?xi)
      (?:bearer|authorization["']?:\x20?["']?(?:basic|token))\x20([a-z0-9_.~+/=-]{16,})

  - name: The cookies in an HTTP header
    id: mesh.cookies
    confidence: medium
    pattern: |
      (?xi)
      \bcookie["']?:\x20?["']?([a-z0-9_.-]{1,64}=[^\n"'`]{8,})

  - name: An AWS access key on its own
    id: mesh.aws-access-key
    confidence: medium
    pattern: '\b((?:AKIA|ASIA)[A-Z0-9]{16})\b'

  - name: A private key that was cut short
    id: mesh.private-key-start
    confidence: medium
    pattern: '(?:PRIVATE KEY(?: BLOCK)?-----)\s+((?:[A-Za-z0-9+/=]{16,}\s*)+)'

  - name: An invite code of ours
    id: mesh.invite-code
    confidence: medium
    pattern: '\b(a[e-h][a-z2-7]{82})\b'

  - name: A recovery phrase of ours, after words that say so
    id: mesh.recovery-phrase
    confidence: medium
    pattern: '(?i)(?:recovery|seed)[ _]phrase[^:]{0,80}:[\s"`]{0,10}((?:[a-z]{3,8}\s+){23}[a-z]{3,8})'
