// The least that a verbs loop can do: no clock, deadline, samples or checks inside it. Both ends are threads on
// the first adapter, which on the modelled fabric is the same code path as two hosts.
//
//   floor send|write|rate ITERATIONS     prints microseconds one way, or millions of messages a second
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PAGE = 4096, LINE = 64, DEPTH = 256, CHAIN = 64, REPOST = 8, BLOCK = 64 };

struct end {
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    volatile char *outbox, *inbox;
    struct ibv_sge out[CHAIN], in;
    struct ibv_send_wr sends[CHAIN];
    struct ibv_recv_wr receives[REPOST];
} __attribute__((aligned(PAGE)));

static struct end ends[2];
static long iterations;
static int writes;

static double now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static void *need(void *made) {
    if (!made) perror("floor"), exit(1);
    return made;
}

static void create(struct end *end, struct ibv_context *context) {
    struct ibv_pd *pd = need(ibv_alloc_pd(context));
    end->outbox = memset(need(aligned_alloc(PAGE, 2 * PAGE)), 0, 2 * PAGE);
    end->inbox = end->outbox + PAGE;
    end->mr = need(ibv_reg_mr(pd, (void *)end->outbox, 2 * PAGE, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
    end->cq = need(ibv_create_cq(context, 2 * DEPTH, NULL, NULL, 0));
    end->qp = need(ibv_create_qp(pd, &(struct ibv_qp_init_attr){
        .send_cq = end->cq, .recv_cq = end->cq, .qp_type = IBV_QPT_RC, .cap = {DEPTH, DEPTH, 1, 1, 64}}));
}

static void link_to(struct end *end, struct end *peer, uint16_t lid, uint32_t size, int step) {
    struct ibv_qp_attr a = {.port_num = 1, .qp_access_flags = IBV_ACCESS_REMOTE_WRITE, .path_mtu = IBV_MTU_1024,
                            .dest_qp_num = peer->qp->qp_num, .ah_attr = {.dlid = lid, .port_num = 1},
                            .timeout = 14, .retry_cnt = 7, .rnr_retry = 7};
    int masks[] = {IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
                   IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                   IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC};
    for (a.qp_state = IBV_QPS_INIT; a.qp_state <= IBV_QPS_RTS; a.qp_state++)
        need(ibv_modify_qp(end->qp, &a, IBV_QP_STATE | masks[a.qp_state - IBV_QPS_INIT]) ? NULL : end);
    end->in = (struct ibv_sge){(uintptr_t)end->inbox, size, end->mr->lkey};
    for (int i = 0; i < CHAIN; i++) end->out[i] = (struct ibv_sge){(uintptr_t)end->outbox + i * step, size, end->mr->lkey};
    for (int i = 0; i < CHAIN; i++)
        end->sends[i] = (struct ibv_send_wr){
            .sg_list = &end->out[i], .num_sge = 1, .opcode = writes ? IBV_WR_RDMA_WRITE : IBV_WR_SEND,
            .send_flags = IBV_SEND_INLINE | (i == CHAIN - 1) * IBV_SEND_SIGNALED,
            .wr.rdma = {(uintptr_t)peer->inbox + i * step, peer->mr->rkey}};
    for (int i = 0; i < REPOST; i++)
        end->receives[i] = (struct ibv_recv_wr){.next = i + 1 < REPOST ? &end->receives[i + 1] : NULL, .sg_list = &end->in, .num_sge = 1};
    for (int i = 0; i < DEPTH / 2; i += REPOST) ibv_post_recv(end->qp, end->receives, &(struct ibv_recv_wr *){0});
}

static inline void hit(struct end *end, long turn) {
    struct ibv_wc done;
    end->outbox[1] = turn;
    ibv_post_send(end->qp, &end->sends[turn % CHAIN], &(struct ibv_send_wr *){0});
    if (writes && turn % CHAIN == CHAIN - 1) while (!ibv_poll_cq(end->cq, 1, &done)) {}
    if (!writes && turn % REPOST == 0) ibv_post_recv(end->qp, end->receives, &(struct ibv_recv_wr *){0});
}

static inline void await(struct end *end, long turn) {
    struct ibv_wc done;
    if (writes) while (end->inbox[1] != (char)turn) {}
    else while (!ibv_poll_cq(end->cq, 1, &done) || done.opcode != IBV_WC_RECV) {}
}

static void *reply(void *end) {
    for (long turn = 1; turn <= iterations; turn++) await(end, turn), hit(end, turn);
    return NULL;
}

static int by_value(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

// The median over blocks of round trips, so that the clock costs next to nothing and a preemption does not count.
static double latency(void) {
    long blocks = iterations / BLOCK, turn = 0;
    double *times = need(calloc(blocks, sizeof *times));
    pthread_t far;
    iterations = blocks * BLOCK;
    pthread_create(&far, NULL, reply, &ends[1]);
    for (long block = 0; block < blocks; block++) {
        double started = now_us();
        for (int i = 0; i < BLOCK; i++) hit(ends, ++turn), await(ends, turn);
        times[block] = now_us() - started;
    }
    pthread_join(far, NULL);
    qsort(times, blocks, sizeof *times, by_value);
    return times[blocks / 2] / BLOCK / 2;
}

static double rate(void) {
    struct ibv_wc done[DEPTH / CHAIN];
    long chains = iterations / CHAIN, posted = 0, completed = 0;
    for (int i = 1; i < CHAIN; i++) ends->sends[i - 1].next = &ends->sends[i];
    double started = now_us();
    while (completed < chains) {
        for (; posted < chains && posted - completed < DEPTH / CHAIN; posted++)
            ibv_post_send(ends->qp, ends->sends, &(struct ibv_send_wr *){0});
        completed += ibv_poll_cq(ends->cq, DEPTH / CHAIN, done);
    }
    return chains * CHAIN / (now_us() - started);
}

int main(int count, char **words) {
    if (count != 3 || (iterations = atol(words[2])) < BLOCK) return fputs("usage: floor send|write|rate ITERATIONS\n", stderr), 2;
    int streams = !strcmp(words[1], "rate");
    writes = strcmp(words[1], "send");
    struct ibv_device **devices = need(ibv_get_device_list(NULL));
    struct ibv_context *context = need(ibv_open_device(need(devices[0])));
    struct ibv_port_attr port;
    ibv_query_port(context, 1, &port);
    for (int i = 0; i < 2; i++) create(&ends[i], context);
    for (int i = 0; i < 2; i++) link_to(&ends[i], &ends[!i], port.lid, streams ? 8 : 2, streams * LINE);
    printf("%f\n", streams ? rate() : latency());
}
