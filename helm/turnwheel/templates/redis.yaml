{{- if include "turnwheel.bundlesRedis" . }}
{{- $redis := .Values.redis }}
{{- $part := dict "root" . "component" "redis" "values" $redis }}
{{- $mebibytes := mul (regexFind "^[0-9]+" $redis.memory) (ternary 1024 1 (hasSuffix "Gi" $redis.memory)) }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "turnwheel.metadata" $part | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "turnwheel.partName" $part }}
  # With the default policy, a pod that never became ready would block the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "turnwheel.selector" $part | nindent 6 }}
  template:
    metadata: {{- include "turnwheel.podMetadata" $part | nindent 6 }}
    spec:
      {{- include "turnwheel.podSpec" $part | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote $redis.image }}
          command: [redis-server]
          args:
            - --port
            - "6379"
            - --dir
            - /data
            - --requirepass
            - $(REDISCLI_AUTH)
            - --appendonly
            - "yes"
            - --appendfsync
            - always
            - --save
            - ""
            - --maxmemory-policy
            - noeviction
            - --lazyfree-lazy-expire
            - "yes"
            # The other half is for the fork that rewrites the log, and for admitted turns to finish.
            - --maxmemory
            - {{ div $mebibytes 2 }}mb
          ports:
            - {name: redis, containerPort: 6379}
          env:
            - name: REDISCLI_AUTH
              {{- include "turnwheel.fromSecret" (list . $redis.passwordSecret) | nindent 14 }}
          # The port answers while Redis loads its log, so a long load is not taken for a hang.
          livenessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            exec:
              command: [redis-cli, -e, -h, 127.0.0.1, -p, "6379", ping]
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: {{ quote $redis.cpu }}, memory: {{ $redis.memory }}}
            limits: {memory: {{ $redis.memory }}}
          securityContext: {{- include "turnwheel.confinement" . | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $redis.storage.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $redis.storage.size }}}
---
apiVersion: v1
kind: Service
metadata: {{- include "turnwheel.metadata" $part | nindent 2 }}
spec:
  selector: {{- include "turnwheel.selector" $part | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
{{- end }}
