import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** A contended monitor. See contend.h. */
public class Monitors {
    static final Object table = new Object();
    static final Object hasWork = new Object();
    static final ExecutorService pool = Executors.newFixedThreadPool(3);
    static long total;

    interface Step {
        void run() throws Exception;
    }

    static void holdSlowly() throws Exception {
        synchronized (table) {
            Thread.sleep(10);
        }
    }

    static void waitOften() {
        synchronized (table) {
            total++;
        }
    }

    static void idleOnMonitor() throws Exception {
        synchronized (hasWork) {
            hasWork.wait();
        }
    }

    static void giveWork() throws Exception {
        Thread.sleep(20);
        synchronized (hasWork) {
            hasWork.notify();
        }
        pool.submit(() -> {}).get();
    }

    static void startRepeating(Step step) {
        new Thread(() -> {
            try {
                for (;;) {
                    step.run();
                    Thread.sleep(1);
                }
            } catch (Exception error) {
                throw new IllegalStateException(error);
            }
        }).start();
    }

    public static void main(String[] arguments) throws Exception {
        /* Often enough that it is compiled: the interpreter's frames have no names. */
        for (int i = 0; i < 20_000; i++)
            waitOften();
        startRepeating(Monitors::holdSlowly);
        startRepeating(Monitors::waitOften);
        startRepeating(Monitors::waitOften);
        startRepeating(Monitors::idleOnMonitor);
        startRepeating(Monitors::giveWork);
        System.out.println("ready");
        System.in.readAllBytes();
        System.exit(0);
    }
}
