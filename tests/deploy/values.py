"""Sets of chart values that between them turn everything on and off."""

AUTOSCALING = {"enabled": True, "prometheusUrl": "http://127.0.0.1:9090"}
MONITORING = {"serviceMonitor": {"enabled": True, "labels": {"release": "prom"}}, "rules": {"enabled": True}}

EVERYTHING = {
    "image": {"repository": "registry.invalid/agents", "digest": "sha256:" + "0" * 64},
    "imagePullSecrets": [{"name": "registry"}],
    "env": {
        "TURNWHEEL_MAX_BACKLOG": 1_000_000,
        "DATABASE_URL": {"secretKeyRef": {"name": "db", "key": "url"}},
    },
    "catalog": {"anthropic/in-house": {"like": "anthropic/claude-sonnet-5"}},
    "webhook": {"url": "https://backend.invalid/hooks", "signingSecret": {"name": "hooks"}},
    "worker": {
        "envFrom": [{"secretRef": {"name": "provider-keys"}}],
        "autoscaling": AUTOSCALING | {"authentication": "prometheus"},
        "podLabels": {"team": "agents"},
        "podAnnotations": {"owner": "agents"},
        "nodeSelector": {"disk": "ssd"},
        "tolerations": [{"key": "spot", "operator": "Exists"}],
        "volumes": [{"name": "authority", "secret": {"secretName": "authority"}}],
        "volumeMounts": [{"name": "authority", "mountPath": "/etc/authority"}],
    },
    "pools": {
        "default": None,
        "model": {"queues": ["model"]},
        "tools": {
            "queues": ["tools", "reports.v2"],
            "drainSeconds": 900,
            "maxUnavailable": "25%",
            "autoscaling": {"enabled": False},
            "env": {"DATABASE_URL": "sqlite://"},
        },
    },
    "gateway": {
        "approverTokensSecret": {"name": "approvers"},
        "ingress": {"enabled": True, "host": "agents.invalid", "className": "edge", "tlsSecretName": "tls"},
    },
    "redis": {"memory": "4Gi"},
    "networkPolicy": {"redisFrom": [], "flowerFrom": [{"podSelector": {"matchLabels": {"app": "proxy"}}}]},
    "monitoring": MONITORING,
}

OWN_SECRETS = {
    "archive": {"external": {"urlSecret": {"name": "own"}}},
    "redis": {"external": {"urlSecret": {"name": "own"}}},
    "gateway": {"tokensSecret": {"name": "own"}},
    "flower": {"passwordSecret": {"name": "own"}},
}

WORKERS_ONLY = {
    "archive": {"enabled": False},
    "redis": {
        "external": {"url": "redis+sentinel://a.invalid,b.invalid/agents"},
        "passwordSecret": {"name": "own", "key": "password"},
    },
    "gateway": {"enabled": False},
    "flower": {"enabled": False},
    "networkPolicy": {"enabled": False},
    "podSecurityContext": None,
}

FILES = {"queues": ["files"], "workspace": True}
WORKSPACE = {"pools": {"default": {"queues": ["model", "tools"]}, "files": FILES}}

#: What a worker replaces for the whole fleet, if it is given a value.
POLICY = {
    "TURNWHEEL_TURN_RETENTION_SECONDS",
    "TURNWHEEL_SESSION_RETENTION_SECONDS",
    "TURNWHEEL_ARCHIVE_AFTER_SECONDS",
    "TURNWHEEL_ARCHIVE_RETENTION_SECONDS",
    "TURNWHEEL_MAX_BACKLOG",
    "TURNWHEEL_RATE_LIMITS",
}

RESTRICTED = {
    "defaults": {},
    "everything": EVERYTHING,
    "own secrets": OWN_SECRETS,
    "workers only": WORKERS_ONLY,
}
